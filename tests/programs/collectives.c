/* Collectives, communicators, groups and topologies, as C passes their arguments. */
#include "check.h"

#define WORLD MPI_COMM_WORLD
enum { MOST = 8 };
static int rank, size;

static void concatenate(void *in, void *inout, int *count, MPI_Datatype *type) {
    CHECK(*type == MPI_LONG);
    for (int i = 0; i < *count; i++) {
        long *right = (long *)inout + i, shift = 10;
        while (shift <= *right) shift *= 10;
        *right += ((long *)in)[i] * shift;
    }
}

static void varied_blocks(void) {
    int counts[MOST], places[MOST], bytes[MOST], all[2 * MOST], back[2 * MOST], mine = rank;
    MPI_Datatype types[MOST];
    for (int i = 0; i < size; i++) {
        counts[i] = 1, places[i] = 2 * (size - 1 - i), types[i] = MPI_INT;
        bytes[i] = places[i] * (int)sizeof(int);
    }
    /* Only the root's arguments for the blocks count. */
    int root = rank == 0;
    OK(MPI_Gatherv(&mine, 1, MPI_INT, root ? all : NULL, root ? counts : NULL,
                   root ? places : NULL, root ? MPI_INT : MPI_DATATYPE_NULL, 0, WORLD));
    mine = -1;
    OK(MPI_Scatterv(all, counts, places, MPI_INT, &mine, 1, MPI_INT, 0, WORLD));
    CHECK(mine == rank);

    MPI_Request request;
    all[places[rank]] = 10 * rank;
    OK(MPI_Iallgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, all, counts, places, MPI_INT, WORLD,
                       &request));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    for (int i = 0; i < size; i++) all[places[i]] += rank;
    OK(MPI_Alltoallw(all, counts, bytes, types, back, counts, bytes, types, WORLD));
    for (int i = 0; i < size; i++) CHECK(back[places[i]] == 10 * rank + i);
}

static void reductions(void) {
    MPI_Op op;
    MPI_Request request;
    long digit = rank + 1, result = 0, expected = 0, each[MOST];
    OK(MPI_Op_create(concatenate, 0, &op));
    OK(MPI_Exscan(&digit, &result, 1, MPI_LONG, op, WORLD));
    for (int i = 1; i <= rank; i++) expected = 10 * expected + i;
    CHECK(result == expected);
    OK(MPI_Op_free(&op));

    OK(MPI_Reduce_scatter_block_init(each, &result, 1, MPI_LONG, MPI_SUM, WORLD, MPI_INFO_NULL,
                                     &request));
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < size; i++) each[i] = i + round;
        OK(MPI_Start(&request));
        OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        CHECK(result == size * (rank + round));
    }
    OK(MPI_Request_free(&request));
}

static void two_groups(void) {
    MPI_Comm half, both, merged;
    int side = rank % 2, value = rank, others, likeness;
    OK(MPI_Comm_split(WORLD, side, 0, &half));
    OK(MPI_Intercomm_create(half, 0, WORLD, !side, 3, &both));
    OK(MPI_Comm_remote_size(both, &others));
    CHECK(others == (size + side) / 2);
    OK(MPI_Bcast(&value, 1, MPI_INT, side ? 0 : rank == 0 ? MPI_ROOT : MPI_PROC_NULL, both));
    CHECK(value == (side ? 0 : rank));
    FAILS(MPI_Scan(&rank, &value, 1, MPI_INT, MPI_SUM, both), MPI_ERR_COMM, "intercommunicator");
    OK(MPI_Intercomm_merge(both, !side, &merged));
    OK(MPI_Comm_compare(merged, WORLD, &likeness));
    CHECK(likeness == MPI_SIMILAR);
    OK(MPI_Comm_free(&half));
    OK(MPI_Comm_free(&both));
    OK(MPI_Comm_free(&merged));
}

static void groups(void) {
    MPI_Group world, reversed;
    int range[1][3] = {{size - 1, 0, -1}}, ranks[2] = {0, MPI_PROC_NULL}, translated[2];
    OK(MPI_Comm_group(WORLD, &world));
    OK(MPI_Group_range_incl(world, 1, range, &reversed));
    OK(MPI_Group_translate_ranks(world, 2, ranks, reversed, translated));
    CHECK(translated[0] == size - 1 && translated[1] == MPI_PROC_NULL);
    OK(MPI_Group_free(&reversed));
    OK(MPI_Group_free(&world));
}

static void topologies(void) {
    MPI_Comm ring, chain;
    int length = 0, periodic = 1, before, after, got[2], weight = 7, in, out, weighted;
    OK(MPI_Dims_create(size, 1, &length));
    OK(MPI_Cart_create(WORLD, 1, &length, &periodic, 1, &ring));
    OK(MPI_Cart_shift(ring, 0, 1, &before, &after));
    OK(MPI_Neighbor_allgather(&rank, 1, MPI_INT, got, 1, MPI_INT, ring));
    CHECK(got[0] == before && got[1] == after && after == (rank + 1) % size);

    OK(MPI_Dist_graph_create(ring, 1, &rank, &periodic, &after, &weight, MPI_INFO_NULL, 0, &chain));
    OK(MPI_Dist_graph_neighbors_count(chain, &in, &out, &weighted));
    CHECK(in == 1 && out == 1 && weighted);
    OK(MPI_Dist_graph_neighbors(chain, 1, &in, got, 1, &out, MPI_UNWEIGHTED));
    CHECK(in == before && out == after && got[0] == weight);
    FAILS(MPI_Cartdim_get(chain, &length), MPI_ERR_TOPOLOGY, "no Cartesian topology");
    OK(MPI_Comm_free(&ring));
    OK(MPI_Comm_free(&chain));
}

static void mistakes(void) {
    int values[MOST] = {0}, too_long = size + 1;
    MPI_Comm grid;
    FAILS(MPI_Bcast(values, 1, MPI_INT, 99, WORLD), MPI_ERR_ROOT, "no root 99");
    FAILS(MPI_Allgather(&rank, -2, MPI_INT, values, 1, MPI_INT, WORLD), MPI_ERR_COUNT, "-2");
    FAILS(MPI_Allreduce(&rank, NULL, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER, "null");
    FAILS(MPI_Cart_create(WORLD, 1, &too_long, values, 0, &grid), MPI_ERR_ARG, "topology has");
    if (size > 1)
        FAILS(MPI_Alltoall(values, 1, MPI_INT, values, 1, MPI_INT, WORLD), MPI_ERR_BUFFER,
              "MPI_IN_PLACE");
    OK(MPI_Barrier(WORLD));
}

int main(void) {
    OK(MPI_Init(NULL, NULL));
    OK(MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN));
    OK(MPI_Comm_rank(WORLD, &rank));
    OK(MPI_Comm_size(WORLD, &size));
    CHECK(size <= MOST);
    varied_blocks();
    reductions();
    if (size > 1) two_groups();
    groups();
    topologies();
    mistakes();
    return MPI_Finalize();
}
