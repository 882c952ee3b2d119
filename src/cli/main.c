/* main.c: the command table. */
#include <stdio.h>

int main(void)
{
    puts("knap " KNAP_VERSION);
    return 0;
}
