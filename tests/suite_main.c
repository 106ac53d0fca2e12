/* The main() of a file that ends in SUITE(). */
#include "harness.h"

int main(int argc, char **argv)
{
    size_t count;
    const struct test *tests = added_tests(&count);
    return run_tests(argc, argv, tests, count);
}
