#define WIDTH 4
#define HEIGHT 4
#include "robots.h"
