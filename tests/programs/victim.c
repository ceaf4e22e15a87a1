/* The job of the fault campaign: victim RECORD RANK PHASE ROUND MICROSECONDS ACT NUMBER
 *
 * From that round on, the rank sets a timer as it enters the phase. Only if it is still in there when
 * the timer's signal comes does it act, having written its process number and the time to RECORD.
 * Acts that a signal handler may not do come between two calls of the phase instead.
 *
 * With no arguments nothing goes wrong, and rank 0 prints the microseconds that each phase takes. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "rounds.h"

enum { LEAST_ROUNDS = 12 };
static const char *const PHASES[] = {"", "start", "lock", "transfer", "collective", "finalize"};

static const char *record, *act = "";
static enum phase wanted;
static long first_round, delay, number, entered_at, spent[FINALIZE + 1];
static timer_t timer;
static volatile sig_atomic_t current, has_struck;

static int is(const char *name) { return !strcmp(act, name); }
static int is_due(void) { return wanted && current == (int)wanted && rounds >= first_round && !has_struck; }
static int is_between_calls(void) { return is("exit") || is("MPI_Abort"); }
static int awaits_launcher(void) { return has_struck && (is("front") || is("supervisor")); }

static long microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void strike(int unused) {
    (void)unused;
    if (!is_due()) return;
    has_struck = 1;
    long words[] = {getpid(), microseconds()};
    int file = open(record, O_WRONLY | O_CREAT, 0600);
    CHECK(write(file, words, sizeof words) == sizeof words && !close(file));
    if (is("raise")) raise(number);
    if (is("segfault")) *(volatile char *)number = 0;
    if (is("abort")) abort();
    if (is("_exit")) _exit(number);
    if (is("exit")) exit(number);
    if (is("MPI_Abort")) MPI_Abort(MPI_COMM_WORLD, number);
    /* The campaign makes the launcher's first process the leader of a group. */
    if (is("front")) kill(getpgrp(), number);
    if (is("supervisor")) kill(getppid(), number);
}

static void set_timer(long after) {
    struct itimerspec when = {.it_value = {after / 1000000, after % 1000000 * 1000}};
    CHECK(!timer_settime(timer, 0, &when, NULL));
}

static void enter(enum phase phase) {
    entered_at = microseconds();
    current = phase;
    if (is_due() && !is_between_calls()) set_timer(delay + 1);
}

static void midway(void) {
    if (is_between_calls()) strike(0);
}

static void leave(void) {
    int has_missed = is_due();
    enum phase phase = current;
    current = NO_PHASE;
    spent[phase] += microseconds() - entered_at;
    if (has_missed) {
        set_timer(0);
        delay = delay * 3 / 4;
    }
}

static void prepare(char **argv) {
    record = argv[1];
    for (int phase = START; phase <= FINALIZE; phase++)
        if (!strcmp(argv[3], PHASES[phase])) wanted = phase;
    CHECK(wanted);
    first_round = wanted == START || wanted == FINALIZE ? 0 : atol(argv[4]);
    delay = atol(argv[5]), act = argv[6], number = atol(argv[7]);
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGALRM};
    event._sigev_un._tid = gettid();
    signal(SIGALRM, strike);
    CHECK(!timer_create(CLOCK_MONOTONIC, &event, &timer));
}

int main(int argc, char **argv) {
    CHECK(!setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}));
    if (argc == 8 && !strcmp(argv[2], getenv("PMI_RANK"))) prepare(argv);
    enter(START);
    MPI_Init(NULL, NULL);
    leave();
    open_windows();
    int strikes_in_a_round = wanted > START && wanted < FINALIZE;
    while (do_round(rounds < LEAST_ROUNDS || (strikes_in_a_round && !has_struck) || awaits_launcher())) {}
    close_windows();
    enter(FINALIZE);
    MPI_Finalize();
    leave();
    while (awaits_launcher()) pause();
    if (rank > 0) return 0;
    for (int phase = START; phase <= FINALIZE; phase++)
        printf("%ld\n", spent[phase] / (phase == START || phase == FINALIZE ? 1 : rounds));
}
