// Collectives.

functions! {
    #[hot]
    fn MPI_Allgather | MPI_Allgather_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcount: IntOrCount, recvtype: MPI_Datatype, comm: MPI_Comm,
    ) on comm => collective::all_gather::run;
    fn MPI_Allgather_init | MPI_Allgather_init_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcount: IntOrCount, recvtype: MPI_Datatype, comm: MPI_Comm, info: MPI_Info,
        request: *mut MPI_Request,
    ) on comm => collective::all_gather::prepare;
    fn MPI_Allgatherv | MPI_Allgatherv_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcounts: *const IntOrCount, displs: *const IntOrAint, recvtype: MPI_Datatype,
        comm: MPI_Comm,
    ) on comm => collective::all_gather_v::run;
    fn MPI_Allgatherv_init | MPI_Allgatherv_init_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcounts: *const IntOrCount, displs: *const IntOrAint, recvtype: MPI_Datatype,
        comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
    ) on comm => collective::all_gather_v::prepare;
    #[hot]
    fn MPI_Allreduce | MPI_Allreduce_c(
        sendbuf: *const c_void, recvbuf: *mut c_void, count: IntOrCount, datatype: MPI_Datatype,
        op: MPI_Op, comm: MPI_Comm,
    ) on comm => collective::all_reduce::run;
    fn MPI_Allreduce_init | MPI_Allreduce_init_c(
        sendbuf: *const c_void, recvbuf: *mut c_void, count: IntOrCount, datatype: MPI_Datatype,
        op: MPI_Op, comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
    ) on comm => collective::all_reduce::prepare;
    fn MPI_Alltoall | MPI_Alltoall_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcount: IntOrCount, recvtype: MPI_Datatype, comm: MPI_Comm,
    ) on comm => collective::all_to_all::run;
    fn MPI_Alltoall_init | MPI_Alltoall_init_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcount: IntOrCount, recvtype: MPI_Datatype, comm: MPI_Comm, info: MPI_Info,
        request: *mut MPI_Request,
    ) on comm => collective::all_to_all::prepare;
    fn MPI_Alltoallv | MPI_Alltoallv_c(
        sendbuf: *const c_void, sendcounts: *const IntOrCount, sdispls: *const IntOrAint,
        sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcounts: *const IntOrCount,
        rdispls: *const IntOrAint, recvtype: MPI_Datatype, comm: MPI_Comm,
    ) on comm => collective::all_to_all_v::run;
    fn MPI_Alltoallv_init | MPI_Alltoallv_init_c(
        sendbuf: *const c_void, sendcounts: *const IntOrCount, sdispls: *const IntOrAint,
        sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcounts: *const IntOrCount,
        rdispls: *const IntOrAint, recvtype: MPI_Datatype, comm: MPI_Comm, info: MPI_Info,
        request: *mut MPI_Request,
    ) on comm => collective::all_to_all_v::prepare;
    fn MPI_Alltoallw | MPI_Alltoallw_c(
        sendbuf: *const c_void, sendcounts: *const IntOrCount, sdispls: *const IntOrAint,
        sendtypes: *const MPI_Datatype, recvbuf: *mut c_void, recvcounts: *const IntOrCount,
        rdispls: *const IntOrAint, recvtypes: *const MPI_Datatype, comm: MPI_Comm,
    ) on comm => collective::all_to_all_w::run;
    fn MPI_Alltoallw_init | MPI_Alltoallw_init_c(
        sendbuf: *const c_void, sendcounts: *const IntOrCount, sdispls: *const IntOrAint,
        sendtypes: *const MPI_Datatype, recvbuf: *mut c_void, recvcounts: *const IntOrCount,
        rdispls: *const IntOrAint, recvtypes: *const MPI_Datatype, comm: MPI_Comm, info: MPI_Info,
        request: *mut MPI_Request,
    ) on comm => collective::all_to_all_w::prepare;
    #[hot]
    fn MPI_Barrier(comm: MPI_Comm) on comm => collective::barrier::run;
    fn MPI_Barrier_init(
        comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
    ) on comm => collective::barrier::prepare;
    fn MPI_Bcast | MPI_Bcast_c(
        buffer: *mut c_void, count: IntOrCount, datatype: MPI_Datatype, root: c_int, comm: MPI_Comm,
    ) on comm => collective::broadcast::run;
    fn MPI_Bcast_init | MPI_Bcast_init_c(
        buffer: *mut c_void, count: IntOrCount, datatype: MPI_Datatype, root: c_int, comm: MPI_Comm,
        info: MPI_Info, request: *mut MPI_Request,
    ) on comm => collective::broadcast::prepare;
    fn MPI_Exscan | MPI_Exscan_c(
        sendbuf: *const c_void, recvbuf: *mut c_void, count: IntOrCount, datatype: MPI_Datatype,
        op: MPI_Op, comm: MPI_Comm,
    ) on comm => collective::exclusive_scan::run;
    fn MPI_Exscan_init | MPI_Exscan_init_c(
        sendbuf: *const c_void, recvbuf: *mut c_void, count: IntOrCount, datatype: MPI_Datatype,
        op: MPI_Op, comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
    ) on comm => collective::exclusive_scan::prepare;
    fn MPI_Gather | MPI_Gather_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcount: IntOrCount, recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm,
    ) on comm => collective::gather::run;
    fn MPI_Gather_init | MPI_Gather_init_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcount: IntOrCount, recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm, info: MPI_Info,
        request: *mut MPI_Request,
    ) on comm => collective::gather::prepare;
    fn MPI_Gatherv | MPI_Gatherv_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcounts: *const IntOrCount, displs: *const IntOrAint, recvtype: MPI_Datatype,
        root: c_int, comm: MPI_Comm,
    ) on comm => collective::gather_v::run;
    fn MPI_Gatherv_init | MPI_Gatherv_init_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcounts: *const IntOrCount, displs: *const IntOrAint, recvtype: MPI_Datatype,
        root: c_int, comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
    ) on comm => collective::gather_v::prepare;
    fn MPI_Iallgather | MPI_Iallgather_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcount: IntOrCount, recvtype: MPI_Datatype, comm: MPI_Comm, request: *mut MPI_Request,
    ) on comm => collective::all_gather::start;
    fn MPI_Iallgatherv | MPI_Iallgatherv_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcounts: *const IntOrCount, displs: *const IntOrAint, recvtype: MPI_Datatype,
        comm: MPI_Comm, request: *mut MPI_Request,
    ) on comm => collective::all_gather_v::start;
    fn MPI_Iallreduce | MPI_Iallreduce_c(
        sendbuf: *const c_void, recvbuf: *mut c_void, count: IntOrCount, datatype: MPI_Datatype,
        op: MPI_Op, comm: MPI_Comm, request: *mut MPI_Request,
    ) on comm => collective::all_reduce::start;
    fn MPI_Ialltoall | MPI_Ialltoall_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcount: IntOrCount, recvtype: MPI_Datatype, comm: MPI_Comm, request: *mut MPI_Request,
    ) on comm => collective::all_to_all::start;
    fn MPI_Ialltoallv | MPI_Ialltoallv_c(
        sendbuf: *const c_void, sendcounts: *const IntOrCount, sdispls: *const IntOrAint,
        sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcounts: *const IntOrCount,
        rdispls: *const IntOrAint, recvtype: MPI_Datatype, comm: MPI_Comm,
        request: *mut MPI_Request,
    ) on comm => collective::all_to_all_v::start;
    fn MPI_Ialltoallw | MPI_Ialltoallw_c(
        sendbuf: *const c_void, sendcounts: *const IntOrCount, sdispls: *const IntOrAint,
        sendtypes: *const MPI_Datatype, recvbuf: *mut c_void, recvcounts: *const IntOrCount,
        rdispls: *const IntOrAint, recvtypes: *const MPI_Datatype, comm: MPI_Comm,
        request: *mut MPI_Request,
    ) on comm => collective::all_to_all_w::start;
    fn MPI_Ibarrier(
        comm: MPI_Comm, request: *mut MPI_Request,
    ) on comm => collective::barrier::start;
    fn MPI_Ibcast | MPI_Ibcast_c(
        buffer: *mut c_void, count: IntOrCount, datatype: MPI_Datatype, root: c_int, comm: MPI_Comm,
        request: *mut MPI_Request,
    ) on comm => collective::broadcast::start;
    fn MPI_Iexscan | MPI_Iexscan_c(
        sendbuf: *const c_void, recvbuf: *mut c_void, count: IntOrCount, datatype: MPI_Datatype,
        op: MPI_Op, comm: MPI_Comm, request: *mut MPI_Request,
    ) on comm => collective::exclusive_scan::start;
    fn MPI_Igather | MPI_Igather_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcount: IntOrCount, recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm,
        request: *mut MPI_Request,
    ) on comm => collective::gather::start;
    fn MPI_Igatherv | MPI_Igatherv_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcounts: *const IntOrCount, displs: *const IntOrAint, recvtype: MPI_Datatype,
        root: c_int, comm: MPI_Comm, request: *mut MPI_Request,
    ) on comm => collective::gather_v::start;
    fn MPI_Ireduce | MPI_Ireduce_c(
        sendbuf: *const c_void, recvbuf: *mut c_void, count: IntOrCount, datatype: MPI_Datatype,
        op: MPI_Op, root: c_int, comm: MPI_Comm, request: *mut MPI_Request,
    ) on comm => collective::reduce::start;
    fn MPI_Ireduce_scatter | MPI_Ireduce_scatter_c(
        sendbuf: *const c_void, recvbuf: *mut c_void, recvcounts: *const IntOrCount,
        datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm, request: *mut MPI_Request,
    ) on comm => collective::reduce_scatter::start;
    fn MPI_Ireduce_scatter_block | MPI_Ireduce_scatter_block_c(
        sendbuf: *const c_void, recvbuf: *mut c_void, recvcount: IntOrCount, datatype: MPI_Datatype,
        op: MPI_Op, comm: MPI_Comm, request: *mut MPI_Request,
    ) on comm => collective::reduce_scatter_block::start;
    fn MPI_Iscan | MPI_Iscan_c(
        sendbuf: *const c_void, recvbuf: *mut c_void, count: IntOrCount, datatype: MPI_Datatype,
        op: MPI_Op, comm: MPI_Comm, request: *mut MPI_Request,
    ) on comm => collective::scan::start;
    fn MPI_Iscatter | MPI_Iscatter_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcount: IntOrCount, recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm,
        request: *mut MPI_Request,
    ) on comm => collective::scatter::start;
    fn MPI_Iscatterv | MPI_Iscatterv_c(
        sendbuf: *const c_void, sendcounts: *const IntOrCount, displs: *const IntOrAint,
        sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: IntOrCount, recvtype: MPI_Datatype,
        root: c_int, comm: MPI_Comm, request: *mut MPI_Request,
    ) on comm => collective::scatter_v::start;
    fn MPI_Reduce | MPI_Reduce_c(
        sendbuf: *const c_void, recvbuf: *mut c_void, count: IntOrCount, datatype: MPI_Datatype,
        op: MPI_Op, root: c_int, comm: MPI_Comm,
    ) on comm => collective::reduce::run;
    fn MPI_Reduce_init | MPI_Reduce_init_c(
        sendbuf: *const c_void, recvbuf: *mut c_void, count: IntOrCount, datatype: MPI_Datatype,
        op: MPI_Op, root: c_int, comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
    ) on comm => collective::reduce::prepare;
    fn MPI_Reduce_scatter | MPI_Reduce_scatter_c(
        sendbuf: *const c_void, recvbuf: *mut c_void, recvcounts: *const IntOrCount,
        datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
    ) on comm => collective::reduce_scatter::run;
    fn MPI_Reduce_scatter_block | MPI_Reduce_scatter_block_c(
        sendbuf: *const c_void, recvbuf: *mut c_void, recvcount: IntOrCount, datatype: MPI_Datatype,
        op: MPI_Op, comm: MPI_Comm,
    ) on comm => collective::reduce_scatter_block::run;
    fn MPI_Reduce_scatter_block_init | MPI_Reduce_scatter_block_init_c(
        sendbuf: *const c_void, recvbuf: *mut c_void, recvcount: IntOrCount, datatype: MPI_Datatype,
        op: MPI_Op, comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
    ) on comm => collective::reduce_scatter_block::prepare;
    fn MPI_Reduce_scatter_init | MPI_Reduce_scatter_init_c(
        sendbuf: *const c_void, recvbuf: *mut c_void, recvcounts: *const IntOrCount,
        datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm, info: MPI_Info,
        request: *mut MPI_Request,
    ) on comm => collective::reduce_scatter::prepare;
    fn MPI_Scan | MPI_Scan_c(
        sendbuf: *const c_void, recvbuf: *mut c_void, count: IntOrCount, datatype: MPI_Datatype,
        op: MPI_Op, comm: MPI_Comm,
    ) on comm => collective::scan::run;
    fn MPI_Scan_init | MPI_Scan_init_c(
        sendbuf: *const c_void, recvbuf: *mut c_void, count: IntOrCount, datatype: MPI_Datatype,
        op: MPI_Op, comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
    ) on comm => collective::scan::prepare;
    fn MPI_Scatter | MPI_Scatter_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcount: IntOrCount, recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm,
    ) on comm => collective::scatter::run;
    fn MPI_Scatter_init | MPI_Scatter_init_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcount: IntOrCount, recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm, info: MPI_Info,
        request: *mut MPI_Request,
    ) on comm => collective::scatter::prepare;
    fn MPI_Scatterv | MPI_Scatterv_c(
        sendbuf: *const c_void, sendcounts: *const IntOrCount, displs: *const IntOrAint,
        sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: IntOrCount, recvtype: MPI_Datatype,
        root: c_int, comm: MPI_Comm,
    ) on comm => collective::scatter_v::run;
    fn MPI_Scatterv_init | MPI_Scatterv_init_c(
        sendbuf: *const c_void, sendcounts: *const IntOrCount, displs: *const IntOrAint,
        sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: IntOrCount, recvtype: MPI_Datatype,
        root: c_int, comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
    ) on comm => collective::scatter_v::prepare;
}
