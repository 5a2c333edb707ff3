#define CARELESS
#include "robots-2x3.c"
