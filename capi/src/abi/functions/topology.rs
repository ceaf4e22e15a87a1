// Topologies.

functions! {
    fn MPI_Cart_coords(
        comm: MPI_Comm, rank: c_int, maxdims: c_int, coords: *mut c_int,
    ) on comm => communicator::grid::coordinates;
    fn MPI_Cart_create(
        comm_old: MPI_Comm, ndims: c_int, dims: *const c_int, periods: *const c_int, reorder: c_int,
        comm_cart: *mut MPI_Comm,
    ) on comm_old => communicator::grid::create;
    fn MPI_Cart_get(
        comm: MPI_Comm, maxdims: c_int, dims: *mut c_int, periods: *mut c_int, coords: *mut c_int,
    ) on comm => communicator::grid::get;
    fn MPI_Cart_map(
        comm: MPI_Comm, ndims: c_int, dims: *const c_int, periods: *const c_int,
        newrank: *mut c_int,
    ) on comm => communicator::grid::map;
    fn MPI_Cart_rank(
        comm: MPI_Comm, coords: *const c_int, rank: *mut c_int,
    ) on comm => communicator::grid::rank;
    fn MPI_Cart_shift(
        comm: MPI_Comm, direction: c_int, disp: c_int, rank_source: *mut c_int,
        rank_dest: *mut c_int,
    ) on comm => communicator::grid::shift;
    fn MPI_Cart_sub(
        comm: MPI_Comm, remain_dims: *const c_int, newcomm: *mut MPI_Comm,
    ) on comm => communicator::grid::slice;
    fn MPI_Cartdim_get(comm: MPI_Comm, ndims: *mut c_int) on comm => communicator::grid::dimensions;
    fn MPI_Dims_create(
        nnodes: c_int, ndims: c_int, dims: *mut c_int,
    ) => communicator::grid::balance;
    fn MPI_Dist_graph_create(
        comm_old: MPI_Comm, n: c_int, sources: *const c_int, degrees: *const c_int,
        destinations: *const c_int, weights: *const c_int, info: MPI_Info, reorder: c_int,
        comm_dist_graph: *mut MPI_Comm,
    ) on comm_old => communicator::graph::create_distributed;
    fn MPI_Dist_graph_create_adjacent(
        comm_old: MPI_Comm, indegree: c_int, sources: *const c_int, sourceweights: *const c_int,
        outdegree: c_int, destinations: *const c_int, destweights: *const c_int, info: MPI_Info,
        reorder: c_int, comm_dist_graph: *mut MPI_Comm,
    ) on comm_old => communicator::graph::create_adjacent;
    fn MPI_Dist_graph_neighbors(
        comm: MPI_Comm, maxindegree: c_int, sources: *mut c_int, sourceweights: *mut c_int,
        maxoutdegree: c_int, destinations: *mut c_int, destweights: *mut c_int,
    ) on comm => communicator::graph::adjacent;
    fn MPI_Dist_graph_neighbors_count(
        comm: MPI_Comm, indegree: *mut c_int, outdegree: *mut c_int, weighted: *mut c_int,
    ) on comm => communicator::graph::degrees;
    fn MPI_Graph_create(
        comm_old: MPI_Comm, nnodes: c_int, index: *const c_int, edges: *const c_int, reorder: c_int,
        comm_graph: *mut MPI_Comm,
    ) on comm_old => communicator::graph::create;
    fn MPI_Graph_get(
        comm: MPI_Comm, maxindex: c_int, maxedges: c_int, index: *mut c_int, edges: *mut c_int,
    ) on comm => communicator::graph::get;
    fn MPI_Graph_map(
        comm: MPI_Comm, nnodes: c_int, index: *const c_int, edges: *const c_int,
        newrank: *mut c_int,
    ) on comm => communicator::graph::map;
    fn MPI_Graph_neighbors(
        comm: MPI_Comm, rank: c_int, maxneighbors: c_int, neighbors: *mut c_int,
    ) on comm => communicator::graph::neighbors;
    fn MPI_Graph_neighbors_count(
        comm: MPI_Comm, rank: c_int, nneighbors: *mut c_int,
    ) on comm => communicator::graph::degree;
    fn MPI_Graphdims_get(
        comm: MPI_Comm, nnodes: *mut c_int, nedges: *mut c_int,
    ) on comm => communicator::graph::dimensions;
    fn MPI_Topo_test(comm: MPI_Comm, status: *mut c_int) on comm => communicator::topology;
}
