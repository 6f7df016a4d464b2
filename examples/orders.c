/* A busy service, for the guide to profiling. It answers twenty requests and exits.
 *
 * -DRELEASE=2 builds the next release, which has become slower. */
unsigned long state;
int requests_handled;

/* Stands for real work. It is a macro so that its time counts for the function that uses it. */
#define WORK(amount) for (int step = 0; step < (amount) * 500000; step++) state = state * state + step

__attribute__((noinline)) void parse_request(void) {
    WORK(3);
}

__attribute__((noinline)) void find_prices(void) {
    WORK(12);
}

static inline void check_coupons(void) {
    WORK(15);
}

__attribute__((noinline)) void handle_request(void) {
    parse_request();
    find_prices();
#if RELEASE >= 2
    check_coupons();
#endif
    requests_handled++;
}

int main(void) {
    while (requests_handled < 20)
        handle_request();
    return 0;
}
