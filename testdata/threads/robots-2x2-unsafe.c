#define CARELESS
#include "robots-2x2.c"
