#define CARELESS
#include "robots-3x3.c"
