// Collectives.

functions! {
    fn MPI_Allgather | MPI_Allgather_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcount: IntOrCount, recvtype: MPI_Datatype, comm: MPI_Comm,
    ) on comm => collective::all_gather;
    fn MPI_Allgather_init | MPI_Allgather_init_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcount: IntOrCount, recvtype: MPI_Datatype, comm: MPI_Comm, info: MPI_Info,
        request: *mut MPI_Request,
    ) on comm;
    fn MPI_Allgatherv | MPI_Allgatherv_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcounts: *const IntOrCount, displs: *const IntOrAint, recvtype: MPI_Datatype,
        comm: MPI_Comm,
    ) on comm;
    fn MPI_Allgatherv_init | MPI_Allgatherv_init_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcounts: *const IntOrCount, displs: *const IntOrAint, recvtype: MPI_Datatype,
        comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
    ) on comm;
    #[hot]
    fn MPI_Allreduce | MPI_Allreduce_c(
        sendbuf: *const c_void, recvbuf: *mut c_void, count: IntOrCount, datatype: MPI_Datatype,
        op: MPI_Op, comm: MPI_Comm,
    ) on comm => collective::all_reduce;
    fn MPI_Allreduce_init | MPI_Allreduce_init_c(
        sendbuf: *const c_void, recvbuf: *mut c_void, count: IntOrCount, datatype: MPI_Datatype,
        op: MPI_Op, comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
    ) on comm;
    fn MPI_Alltoall | MPI_Alltoall_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcount: IntOrCount, recvtype: MPI_Datatype, comm: MPI_Comm,
    ) on comm;
    fn MPI_Alltoall_init | MPI_Alltoall_init_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcount: IntOrCount, recvtype: MPI_Datatype, comm: MPI_Comm, info: MPI_Info,
        request: *mut MPI_Request,
    ) on comm;
    fn MPI_Alltoallv | MPI_Alltoallv_c(
        sendbuf: *const c_void, sendcounts: *const IntOrCount, sdispls: *const IntOrAint,
        sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcounts: *const IntOrCount,
        rdispls: *const IntOrAint, recvtype: MPI_Datatype, comm: MPI_Comm,
    ) on comm;
    fn MPI_Alltoallv_init | MPI_Alltoallv_init_c(
        sendbuf: *const c_void, sendcounts: *const IntOrCount, sdispls: *const IntOrAint,
        sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcounts: *const IntOrCount,
        rdispls: *const IntOrAint, recvtype: MPI_Datatype, comm: MPI_Comm, info: MPI_Info,
        request: *mut MPI_Request,
    ) on comm;
    fn MPI_Alltoallw | MPI_Alltoallw_c(
        sendbuf: *const c_void, sendcounts: *const IntOrCount, sdispls: *const IntOrAint,
        sendtypes: *const MPI_Datatype, recvbuf: *mut c_void, recvcounts: *const IntOrCount,
        rdispls: *const IntOrAint, recvtypes: *const MPI_Datatype, comm: MPI_Comm,
    ) on comm;
    fn MPI_Alltoallw_init | MPI_Alltoallw_init_c(
        sendbuf: *const c_void, sendcounts: *const IntOrCount, sdispls: *const IntOrAint,
        sendtypes: *const MPI_Datatype, recvbuf: *mut c_void, recvcounts: *const IntOrCount,
        rdispls: *const IntOrAint, recvtypes: *const MPI_Datatype, comm: MPI_Comm, info: MPI_Info,
        request: *mut MPI_Request,
    ) on comm;
    #[hot]
    fn MPI_Barrier(comm: MPI_Comm) on comm => collective::barrier;
    fn MPI_Barrier_init(comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request) on comm;
    fn MPI_Bcast | MPI_Bcast_c(
        buffer: *mut c_void, count: IntOrCount, datatype: MPI_Datatype, root: c_int, comm: MPI_Comm,
    ) on comm => collective::broadcast;
    fn MPI_Bcast_init | MPI_Bcast_init_c(
        buffer: *mut c_void, count: IntOrCount, datatype: MPI_Datatype, root: c_int, comm: MPI_Comm,
        info: MPI_Info, request: *mut MPI_Request,
    ) on comm;
    fn MPI_Exscan | MPI_Exscan_c(
        sendbuf: *const c_void, recvbuf: *mut c_void, count: IntOrCount, datatype: MPI_Datatype,
        op: MPI_Op, comm: MPI_Comm,
    ) on comm;
    fn MPI_Exscan_init | MPI_Exscan_init_c(
        sendbuf: *const c_void, recvbuf: *mut c_void, count: IntOrCount, datatype: MPI_Datatype,
        op: MPI_Op, comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
    ) on comm;
    fn MPI_Gather | MPI_Gather_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcount: IntOrCount, recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm,
    ) on comm => collective::gather;
    fn MPI_Gather_init | MPI_Gather_init_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcount: IntOrCount, recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm, info: MPI_Info,
        request: *mut MPI_Request,
    ) on comm;
    fn MPI_Gatherv | MPI_Gatherv_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcounts: *const IntOrCount, displs: *const IntOrAint, recvtype: MPI_Datatype,
        root: c_int, comm: MPI_Comm,
    ) on comm;
    fn MPI_Gatherv_init | MPI_Gatherv_init_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcounts: *const IntOrCount, displs: *const IntOrAint, recvtype: MPI_Datatype,
        root: c_int, comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
    ) on comm;
    fn MPI_Iallgather | MPI_Iallgather_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcount: IntOrCount, recvtype: MPI_Datatype, comm: MPI_Comm, request: *mut MPI_Request,
    ) on comm;
    fn MPI_Iallgatherv | MPI_Iallgatherv_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcounts: *const IntOrCount, displs: *const IntOrAint, recvtype: MPI_Datatype,
        comm: MPI_Comm, request: *mut MPI_Request,
    ) on comm;
    fn MPI_Iallreduce | MPI_Iallreduce_c(
        sendbuf: *const c_void, recvbuf: *mut c_void, count: IntOrCount, datatype: MPI_Datatype,
        op: MPI_Op, comm: MPI_Comm, request: *mut MPI_Request,
    ) on comm;
    fn MPI_Ialltoall | MPI_Ialltoall_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcount: IntOrCount, recvtype: MPI_Datatype, comm: MPI_Comm, request: *mut MPI_Request,
    ) on comm;
    fn MPI_Ialltoallv | MPI_Ialltoallv_c(
        sendbuf: *const c_void, sendcounts: *const IntOrCount, sdispls: *const IntOrAint,
        sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcounts: *const IntOrCount,
        rdispls: *const IntOrAint, recvtype: MPI_Datatype, comm: MPI_Comm,
        request: *mut MPI_Request,
    ) on comm;
    fn MPI_Ialltoallw | MPI_Ialltoallw_c(
        sendbuf: *const c_void, sendcounts: *const IntOrCount, sdispls: *const IntOrAint,
        sendtypes: *const MPI_Datatype, recvbuf: *mut c_void, recvcounts: *const IntOrCount,
        rdispls: *const IntOrAint, recvtypes: *const MPI_Datatype, comm: MPI_Comm,
        request: *mut MPI_Request,
    ) on comm;
    fn MPI_Ibarrier(comm: MPI_Comm, request: *mut MPI_Request) on comm;
    fn MPI_Ibcast | MPI_Ibcast_c(
        buffer: *mut c_void, count: IntOrCount, datatype: MPI_Datatype, root: c_int, comm: MPI_Comm,
        request: *mut MPI_Request,
    ) on comm;
    fn MPI_Iexscan | MPI_Iexscan_c(
        sendbuf: *const c_void, recvbuf: *mut c_void, count: IntOrCount, datatype: MPI_Datatype,
        op: MPI_Op, comm: MPI_Comm, request: *mut MPI_Request,
    ) on comm;
    fn MPI_Igather | MPI_Igather_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcount: IntOrCount, recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm,
        request: *mut MPI_Request,
    ) on comm;
    fn MPI_Igatherv | MPI_Igatherv_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcounts: *const IntOrCount, displs: *const IntOrAint, recvtype: MPI_Datatype,
        root: c_int, comm: MPI_Comm, request: *mut MPI_Request,
    ) on comm;
    fn MPI_Ireduce | MPI_Ireduce_c(
        sendbuf: *const c_void, recvbuf: *mut c_void, count: IntOrCount, datatype: MPI_Datatype,
        op: MPI_Op, root: c_int, comm: MPI_Comm, request: *mut MPI_Request,
    ) on comm;
    fn MPI_Ireduce_scatter | MPI_Ireduce_scatter_c(
        sendbuf: *const c_void, recvbuf: *mut c_void, recvcounts: *const IntOrCount,
        datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm, request: *mut MPI_Request,
    ) on comm;
    fn MPI_Ireduce_scatter_block | MPI_Ireduce_scatter_block_c(
        sendbuf: *const c_void, recvbuf: *mut c_void, recvcount: IntOrCount, datatype: MPI_Datatype,
        op: MPI_Op, comm: MPI_Comm, request: *mut MPI_Request,
    ) on comm;
    fn MPI_Iscan | MPI_Iscan_c(
        sendbuf: *const c_void, recvbuf: *mut c_void, count: IntOrCount, datatype: MPI_Datatype,
        op: MPI_Op, comm: MPI_Comm, request: *mut MPI_Request,
    ) on comm;
    fn MPI_Iscatter | MPI_Iscatter_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcount: IntOrCount, recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm,
        request: *mut MPI_Request,
    ) on comm;
    fn MPI_Iscatterv | MPI_Iscatterv_c(
        sendbuf: *const c_void, sendcounts: *const IntOrCount, displs: *const IntOrAint,
        sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: IntOrCount, recvtype: MPI_Datatype,
        root: c_int, comm: MPI_Comm, request: *mut MPI_Request,
    ) on comm;
    fn MPI_Reduce | MPI_Reduce_c(
        sendbuf: *const c_void, recvbuf: *mut c_void, count: IntOrCount, datatype: MPI_Datatype,
        op: MPI_Op, root: c_int, comm: MPI_Comm,
    ) on comm => collective::reduce;
    fn MPI_Reduce_init | MPI_Reduce_init_c(
        sendbuf: *const c_void, recvbuf: *mut c_void, count: IntOrCount, datatype: MPI_Datatype,
        op: MPI_Op, root: c_int, comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
    ) on comm;
    fn MPI_Reduce_scatter | MPI_Reduce_scatter_c(
        sendbuf: *const c_void, recvbuf: *mut c_void, recvcounts: *const IntOrCount,
        datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
    ) on comm;
    fn MPI_Reduce_scatter_block | MPI_Reduce_scatter_block_c(
        sendbuf: *const c_void, recvbuf: *mut c_void, recvcount: IntOrCount, datatype: MPI_Datatype,
        op: MPI_Op, comm: MPI_Comm,
    ) on comm;
    fn MPI_Reduce_scatter_block_init | MPI_Reduce_scatter_block_init_c(
        sendbuf: *const c_void, recvbuf: *mut c_void, recvcount: IntOrCount, datatype: MPI_Datatype,
        op: MPI_Op, comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
    ) on comm;
    fn MPI_Reduce_scatter_init | MPI_Reduce_scatter_init_c(
        sendbuf: *const c_void, recvbuf: *mut c_void, recvcounts: *const IntOrCount,
        datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm, info: MPI_Info,
        request: *mut MPI_Request,
    ) on comm;
    fn MPI_Scan | MPI_Scan_c(
        sendbuf: *const c_void, recvbuf: *mut c_void, count: IntOrCount, datatype: MPI_Datatype,
        op: MPI_Op, comm: MPI_Comm,
    ) on comm;
    fn MPI_Scan_init | MPI_Scan_init_c(
        sendbuf: *const c_void, recvbuf: *mut c_void, count: IntOrCount, datatype: MPI_Datatype,
        op: MPI_Op, comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
    ) on comm;
    fn MPI_Scatter | MPI_Scatter_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcount: IntOrCount, recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm,
    ) on comm;
    fn MPI_Scatter_init | MPI_Scatter_init_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcount: IntOrCount, recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm, info: MPI_Info,
        request: *mut MPI_Request,
    ) on comm;
    fn MPI_Scatterv | MPI_Scatterv_c(
        sendbuf: *const c_void, sendcounts: *const IntOrCount, displs: *const IntOrAint,
        sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: IntOrCount, recvtype: MPI_Datatype,
        root: c_int, comm: MPI_Comm,
    ) on comm;
    fn MPI_Scatterv_init | MPI_Scatterv_init_c(
        sendbuf: *const c_void, sendcounts: *const IntOrCount, displs: *const IntOrAint,
        sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: IntOrCount, recvtype: MPI_Datatype,
        root: c_int, comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
    ) on comm;
}
