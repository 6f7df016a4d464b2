/* A program that crashes, for the guides. `shop ITEM [COUPON]` prints the price of an order.
 *
 * It crashes on an item that it does not sell, and on a coupon that has no "=".
 * -DRELEASE=2 builds the next release, whose code lies at other addresses. */
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct item { const char *name; int cents; };
struct order { int number; const char *item; int quantity; };

enum { POSTAGE = 300 };
static const struct item stock[] = {{"tea", 450}, {"coffee", 700}};

/* Many services log their stack in this way. It has addresses, but no names and no build-ids. */
static void log_crash(int signal_number) {
    void *frames[32];
    fputs("shop: fatal signal\n", stderr);
    backtrace_symbols_fd(frames, backtrace(frames, 32), STDERR_FILENO);
    _exit(128 + signal_number);
}

__attribute__((noinline)) const struct item *find_item(const char *name) {
#if RELEASE >= 2
    if (strcmp(name, "espresso") == 0)
        name = "coffee";
#endif
    for (size_t i = 0; i < sizeof stock / sizeof *stock; i++)
        if (strcmp(stock[i].name, name) == 0)
            return &stock[i];
    return NULL;
}

static inline int price_of(const char *name, int quantity) {
    const struct item *item = find_item(name);
    return item->cents * quantity;
}

__attribute__((noinline)) int total(const struct order *order) {
    return price_of(order->item, order->quantity) + POSTAGE;
}

__attribute__((noinline)) int discount(const char *coupon) {
    const char *equals = strchr(coupon, '=');
    return equals[1] ? atoi(equals + 1) : 0;
}

__attribute__((noinline)) void checkout(const struct order *order, const char *coupon) {
    int cents = total(order);
    if (coupon)
        cents -= discount(coupon);
    printf("shop: order %d costs %d cents\n", order->number, cents);
}

int main(int argc, char **argv) {
    signal(SIGSEGV, log_crash);
    struct order order = {1042, argc > 1 ? argv[1] : "tea", 3};
    checkout(&order, argc > 2 ? argv[2] : NULL);
    return 0;
}
