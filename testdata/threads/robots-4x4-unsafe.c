#define CARELESS
#include "robots-4x4.c"
