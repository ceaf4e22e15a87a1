// Collectives among the neighbours in a topology.

functions! {
    fn MPI_Ineighbor_allgather | MPI_Ineighbor_allgather_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcount: IntOrCount, recvtype: MPI_Datatype, comm: MPI_Comm, request: *mut MPI_Request,
    ) on comm => collective::neighbor_all_gather::start;
    fn MPI_Ineighbor_allgatherv | MPI_Ineighbor_allgatherv_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcounts: *const IntOrCount, displs: *const IntOrAint, recvtype: MPI_Datatype,
        comm: MPI_Comm, request: *mut MPI_Request,
    ) on comm => collective::neighbor_all_gather_v::start;
    fn MPI_Ineighbor_alltoall | MPI_Ineighbor_alltoall_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcount: IntOrCount, recvtype: MPI_Datatype, comm: MPI_Comm, request: *mut MPI_Request,
    ) on comm => collective::neighbor_all_to_all::start;
    fn MPI_Ineighbor_alltoallv | MPI_Ineighbor_alltoallv_c(
        sendbuf: *const c_void, sendcounts: *const IntOrCount, sdispls: *const IntOrAint,
        sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcounts: *const IntOrCount,
        rdispls: *const IntOrAint, recvtype: MPI_Datatype, comm: MPI_Comm,
        request: *mut MPI_Request,
    ) on comm => collective::neighbor_all_to_all_v::start;
    fn MPI_Ineighbor_alltoallw | MPI_Ineighbor_alltoallw_c(
        sendbuf: *const c_void, sendcounts: *const IntOrCount, sdispls: *const MPI_Aint,
        sendtypes: *const MPI_Datatype, recvbuf: *mut c_void, recvcounts: *const IntOrCount,
        rdispls: *const MPI_Aint, recvtypes: *const MPI_Datatype, comm: MPI_Comm,
        request: *mut MPI_Request,
    ) on comm => collective::neighbor_all_to_all_w::start;
    fn MPI_Neighbor_allgather | MPI_Neighbor_allgather_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcount: IntOrCount, recvtype: MPI_Datatype, comm: MPI_Comm,
    ) on comm => collective::neighbor_all_gather::run;
    fn MPI_Neighbor_allgather_init | MPI_Neighbor_allgather_init_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcount: IntOrCount, recvtype: MPI_Datatype, comm: MPI_Comm, info: MPI_Info,
        request: *mut MPI_Request,
    ) on comm => collective::neighbor_all_gather::prepare;
    fn MPI_Neighbor_allgatherv | MPI_Neighbor_allgatherv_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcounts: *const IntOrCount, displs: *const IntOrAint, recvtype: MPI_Datatype,
        comm: MPI_Comm,
    ) on comm => collective::neighbor_all_gather_v::run;
    fn MPI_Neighbor_allgatherv_init | MPI_Neighbor_allgatherv_init_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcounts: *const IntOrCount, displs: *const IntOrAint, recvtype: MPI_Datatype,
        comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
    ) on comm => collective::neighbor_all_gather_v::prepare;
    fn MPI_Neighbor_alltoall | MPI_Neighbor_alltoall_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcount: IntOrCount, recvtype: MPI_Datatype, comm: MPI_Comm,
    ) on comm => collective::neighbor_all_to_all::run;
    fn MPI_Neighbor_alltoall_init | MPI_Neighbor_alltoall_init_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, recvbuf: *mut c_void,
        recvcount: IntOrCount, recvtype: MPI_Datatype, comm: MPI_Comm, info: MPI_Info,
        request: *mut MPI_Request,
    ) on comm => collective::neighbor_all_to_all::prepare;
    fn MPI_Neighbor_alltoallv | MPI_Neighbor_alltoallv_c(
        sendbuf: *const c_void, sendcounts: *const IntOrCount, sdispls: *const IntOrAint,
        sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcounts: *const IntOrCount,
        rdispls: *const IntOrAint, recvtype: MPI_Datatype, comm: MPI_Comm,
    ) on comm => collective::neighbor_all_to_all_v::run;
    fn MPI_Neighbor_alltoallv_init | MPI_Neighbor_alltoallv_init_c(
        sendbuf: *const c_void, sendcounts: *const IntOrCount, sdispls: *const IntOrAint,
        sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcounts: *const IntOrCount,
        rdispls: *const IntOrAint, recvtype: MPI_Datatype, comm: MPI_Comm, info: MPI_Info,
        request: *mut MPI_Request,
    ) on comm => collective::neighbor_all_to_all_v::prepare;
    fn MPI_Neighbor_alltoallw | MPI_Neighbor_alltoallw_c(
        sendbuf: *const c_void, sendcounts: *const IntOrCount, sdispls: *const MPI_Aint,
        sendtypes: *const MPI_Datatype, recvbuf: *mut c_void, recvcounts: *const IntOrCount,
        rdispls: *const MPI_Aint, recvtypes: *const MPI_Datatype, comm: MPI_Comm,
    ) on comm => collective::neighbor_all_to_all_w::run;
    fn MPI_Neighbor_alltoallw_init | MPI_Neighbor_alltoallw_init_c(
        sendbuf: *const c_void, sendcounts: *const IntOrCount, sdispls: *const MPI_Aint,
        sendtypes: *const MPI_Datatype, recvbuf: *mut c_void, recvcounts: *const IntOrCount,
        rdispls: *const MPI_Aint, recvtypes: *const MPI_Datatype, comm: MPI_Comm, info: MPI_Info,
        request: *mut MPI_Request,
    ) on comm => collective::neighbor_all_to_all_w::prepare;
}
