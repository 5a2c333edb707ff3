/* Implicit int, undeclared functions, a K&R definition and an ERROR label. */
static total;

add(amount)
int amount;
{
	total += amount;
	return 0;
}

main()
{
	register i;
	int n = __VERIFIER_nondet_int();

	if (n < 0 || n > 100000)
		return 0;
	for (i = 0; i < n; i++)
		add(3);
	if (total != 3 * n) {
ERROR:		__VERIFIER_error();
	}
	return 0;
}
