/* Rank 0 runs each argument as a shell command, while the others wait. The variable EARLIER then holds
 * shell commands that restore the environment from before MPI_Init. */
#include "check.h"

int main(int argc, char **argv) {
    static char earlier[1 << 16];
    int rank;
    FILE *shell = popen("export -p", "r");
    CHECK(shell && fread(earlier, 1, sizeof earlier - 1, shell) && !pclose(shell));
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    CHECK(!setenv("EARLIER", earlier, 1));
    for (int i = 1; i < argc && rank == 0; i++) CHECK(!system(argv[i]));
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
