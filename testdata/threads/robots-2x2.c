#define WIDTH 2
#define HEIGHT 2
#include "robots.h"
