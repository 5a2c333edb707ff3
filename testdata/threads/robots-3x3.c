#define WIDTH 3
#define HEIGHT 3
#include "robots.h"
