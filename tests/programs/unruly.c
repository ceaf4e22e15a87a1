/* A program that does what programs do besides MPI. Its argument says what, and rank 0 ends with
 * "done" in the file `result`. */
#include <fcntl.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rounds.h"

static void (*disturbance)(void);
static volatile sig_atomic_t ticks;

static void enter(enum phase phase) { (void)phase; }
static void leave(void) {}
static void midway(void) {
    if (disturbance) disturbance();
}

static void await_status(pid_t child, int expected) {
    int status;
    CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status));
    CHECK(WEXITSTATUS(status) == expected);
}

/* Each kind of child, in each phase. The first comes before most connections are made. */
static void have_a_child(void) {
    static int count;
    char line[8];
    pid_t child;
    FILE *pipe;
    switch (count++) {
    case 0: case 5: case 10:
        if (!(child = fork())) {
            memset(landing, 0xff, sizeof landing);
            exit(5);
        }
        return await_status(child, 5);
    case 1: case 6: case 11:
        if (!(child = fork())) _exit(execlp("sh", "sh", "-c", "exit 6", NULL));
        return await_status(child, 6);
    case 2: case 7: case 12: return CHECK(system("exit 7") == 7 << 8);
    case 3: case 8: case 13:
        CHECK((pipe = popen("echo word", "r")) && fgets(line, sizeof line, pipe));
        return CHECK(!strcmp(line, "word\n") && !pclose(pipe));
    case 4: case 9: case 14:
        /* It outlives the rank. */
        if (!fork()) _exit(sleep(1000));
    }
}

static void tick(int unused) {
    (void)unused;
    ticks = 1;
}

/* With no SA_RESTART, every call that waits fails with EINTR. */
static void start_ticking(void) {
    CHECK(!sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick}, NULL));
    CHECK(!setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL));
}

/* None of it may reach a socket or memory of the library. */
static void print_regardless(void) {
    static char noise[1 << 16];
    memset(noise, 0xff, sizeof noise);
    for (int stream = 0; stream < 3; stream++) (void)!write(stream, noise, sizeof noise);
}

/* Nor may the library lose a descriptor when the streams are opened again. */
static void reopen_streams(void) {
    int null = open("/dev/null", O_RDWR);
    for (int stream = 0; stream < 3; stream++) CHECK(dup2(null, stream) == stream);
}

static void close_streams(void) {
    for (int stream = 0; stream < 3; stream++) close(stream);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    int ticking = !strcmp(argv[1], "signals"), closed = !strcmp(argv[1], "closed-before");
    if (ticking) start_ticking();
    if (closed) close_streams(), disturbance = print_regardless;
    if (!strcmp(argv[1], "children")) disturbance = have_a_child;
    MPI_Init(&argc, &argv);
    if (!strcmp(argv[1], "closed-after")) close_streams();
    if (disturbance) disturbance();
    open_windows();
    while (do_round(rounds < (ticking ? 100 : 12)))
        if (closed && rounds == 6) reopen_streams();
    close_windows();
    MPI_Finalize();
    CHECK(ticks == ticking);
    FILE *result = rank == 0 ? fopen("result", "w") : NULL;
    return result && (fputs("done\n", result) < 0 || fclose(result));
}
