/* A pointer that advances while a count decreases. */
#include <stdlib.h>
size_t nondet_size(void);

void fill_bytes(char *out, size_t count, char value)
{
	while (count > 0)
	{
		*out++ = value;
		count--;
	}
}

int main(void)
{
	size_t size = nondet_size();
	__CPROVER_assume(size <= 1 << 30);
	char *buffer = malloc(size);
	if (buffer)
		fill_bytes(buffer, size, 'x');
}
