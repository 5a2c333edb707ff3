#define WIDTH 2
#define HEIGHT 3
#include "robots.h"
