// Point-to-point messages.

functions! {
    fn MPI_Bsend | MPI_Bsend_c(
        buf: *const c_void, count: IntOrCount, datatype: MPI_Datatype, dest: c_int, tag: c_int,
        comm: MPI_Comm,
    ) on comm => message::send::<Buffered>;
    fn MPI_Bsend_init | MPI_Bsend_init_c(
        buf: *const c_void, count: IntOrCount, datatype: MPI_Datatype, dest: c_int, tag: c_int,
        comm: MPI_Comm, request: *mut MPI_Request,
    ) on comm => message::prepare_send::<Buffered>;
    fn MPI_Buffer_attach | MPI_Buffer_attach_c(
        buffer: *mut c_void, size: IntOrCount,
    ) => buffered::attach;
    fn MPI_Buffer_detach | MPI_Buffer_detach_c(
        buffer_addr: *mut c_void, size: *mut IntOrCount,
    ) => buffered::detach;
    fn MPI_Buffer_flush() => buffered::flush;
    fn MPI_Buffer_iflush(request: *mut MPI_Request);
    fn MPI_Comm_attach_buffer | MPI_Comm_attach_buffer_c(
        comm: MPI_Comm, buffer: *mut c_void, size: IntOrCount,
    ) on comm;
    fn MPI_Comm_detach_buffer | MPI_Comm_detach_buffer_c(
        comm: MPI_Comm, buffer_addr: *mut c_void, size: *mut IntOrCount,
    ) on comm;
    fn MPI_Comm_flush_buffer(comm: MPI_Comm) on comm;
    fn MPI_Comm_iflush_buffer(comm: MPI_Comm, request: *mut MPI_Request) on comm;
    fn MPI_Ibsend | MPI_Ibsend_c(
        buf: *const c_void, count: IntOrCount, datatype: MPI_Datatype, dest: c_int, tag: c_int,
        comm: MPI_Comm, request: *mut MPI_Request,
    ) on comm => message::start_send::<Buffered>;
    fn MPI_Improbe(
        source: c_int, tag: c_int, comm: MPI_Comm, flag: *mut c_int, message: *mut MPI_Message,
        status: *mut MPI_Status,
    ) on comm => probe::try_claim;
    fn MPI_Imrecv | MPI_Imrecv_c(
        buf: *mut c_void, count: IntOrCount, datatype: MPI_Datatype, message: *mut MPI_Message,
        request: *mut MPI_Request,
    ) => probe::start_receive;
    fn MPI_Iprobe(
        source: c_int, tag: c_int, comm: MPI_Comm, flag: *mut c_int, status: *mut MPI_Status,
    ) on comm => probe::try_probe;
    #[hot]
    fn MPI_Irecv | MPI_Irecv_c(
        buf: *mut c_void, count: IntOrCount, datatype: MPI_Datatype, source: c_int, tag: c_int,
        comm: MPI_Comm, request: *mut MPI_Request,
    ) on comm => message::start_receive;
    fn MPI_Irsend | MPI_Irsend_c(
        buf: *const c_void, count: IntOrCount, datatype: MPI_Datatype, dest: c_int, tag: c_int,
        comm: MPI_Comm, request: *mut MPI_Request,
    ) on comm => message::start_send::<Standard>;
    #[hot]
    fn MPI_Isend | MPI_Isend_c(
        buf: *const c_void, count: IntOrCount, datatype: MPI_Datatype, dest: c_int, tag: c_int,
        comm: MPI_Comm, request: *mut MPI_Request,
    ) on comm => message::start_send::<Standard>;
    fn MPI_Isendrecv | MPI_Isendrecv_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, dest: c_int,
        sendtag: c_int, recvbuf: *mut c_void, recvcount: IntOrCount, recvtype: MPI_Datatype,
        source: c_int, recvtag: c_int, comm: MPI_Comm, request: *mut MPI_Request,
    ) on comm => message::exchange::<Out<MPI_Request>>;
    fn MPI_Isendrecv_replace | MPI_Isendrecv_replace_c(
        buf: *mut c_void, count: IntOrCount, datatype: MPI_Datatype, dest: c_int, sendtag: c_int,
        source: c_int, recvtag: c_int, comm: MPI_Comm, request: *mut MPI_Request,
    ) on comm => message::exchange_in_place::<Out<MPI_Request>>;
    fn MPI_Issend | MPI_Issend_c(
        buf: *const c_void, count: IntOrCount, datatype: MPI_Datatype, dest: c_int, tag: c_int,
        comm: MPI_Comm, request: *mut MPI_Request,
    ) on comm => message::start_send::<Synchronous>;
    fn MPI_Mprobe(
        source: c_int, tag: c_int, comm: MPI_Comm, message: *mut MPI_Message,
        status: *mut MPI_Status,
    ) on comm => probe::claim;
    fn MPI_Mrecv | MPI_Mrecv_c(
        buf: *mut c_void, count: IntOrCount, datatype: MPI_Datatype, message: *mut MPI_Message,
        status: *mut MPI_Status,
    ) => probe::receive;
    fn MPI_Parrived(request: MPI_Request, partition: c_int, flag: *mut c_int);
    fn MPI_Pready(partition: c_int, request: MPI_Request);
    fn MPI_Pready_list(length: c_int, partitions: *const c_int, request: MPI_Request);
    fn MPI_Pready_range(partition_low: c_int, partition_high: c_int, request: MPI_Request);
    fn MPI_Precv_init(
        buf: *mut c_void, partitions: c_int, count: MPI_Count, datatype: MPI_Datatype, dest: c_int,
        tag: c_int, comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
    ) on comm;
    fn MPI_Probe(
        source: c_int, tag: c_int, comm: MPI_Comm, status: *mut MPI_Status,
    ) on comm => probe::probe;
    fn MPI_Psend_init(
        buf: *const c_void, partitions: c_int, count: MPI_Count, datatype: MPI_Datatype,
        dest: c_int, tag: c_int, comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
    ) on comm;
    #[hot]
    fn MPI_Recv | MPI_Recv_c(
        buf: *mut c_void, count: IntOrCount, datatype: MPI_Datatype, source: c_int, tag: c_int,
        comm: MPI_Comm, status: *mut MPI_Status,
    ) on comm => message::receive;
    fn MPI_Recv_init | MPI_Recv_init_c(
        buf: *mut c_void, count: IntOrCount, datatype: MPI_Datatype, source: c_int, tag: c_int,
        comm: MPI_Comm, request: *mut MPI_Request,
    ) on comm => message::prepare_receive;
    fn MPI_Rsend | MPI_Rsend_c(
        buf: *const c_void, count: IntOrCount, datatype: MPI_Datatype, dest: c_int, tag: c_int,
        comm: MPI_Comm,
    ) on comm => message::send::<Standard>;
    fn MPI_Rsend_init | MPI_Rsend_init_c(
        buf: *const c_void, count: IntOrCount, datatype: MPI_Datatype, dest: c_int, tag: c_int,
        comm: MPI_Comm, request: *mut MPI_Request,
    ) on comm => message::prepare_send::<Standard>;
    #[hot]
    fn MPI_Send | MPI_Send_c(
        buf: *const c_void, count: IntOrCount, datatype: MPI_Datatype, dest: c_int, tag: c_int,
        comm: MPI_Comm,
    ) on comm => message::send::<Standard>;
    fn MPI_Send_init | MPI_Send_init_c(
        buf: *const c_void, count: IntOrCount, datatype: MPI_Datatype, dest: c_int, tag: c_int,
        comm: MPI_Comm, request: *mut MPI_Request,
    ) on comm => message::prepare_send::<Standard>;
    fn MPI_Sendrecv | MPI_Sendrecv_c(
        sendbuf: *const c_void, sendcount: IntOrCount, sendtype: MPI_Datatype, dest: c_int,
        sendtag: c_int, recvbuf: *mut c_void, recvcount: IntOrCount, recvtype: MPI_Datatype,
        source: c_int, recvtag: c_int, comm: MPI_Comm, status: *mut MPI_Status,
    ) on comm => message::exchange::<OutStatus>;
    fn MPI_Sendrecv_replace | MPI_Sendrecv_replace_c(
        buf: *mut c_void, count: IntOrCount, datatype: MPI_Datatype, dest: c_int, sendtag: c_int,
        source: c_int, recvtag: c_int, comm: MPI_Comm, status: *mut MPI_Status,
    ) on comm => message::exchange_in_place::<OutStatus>;
    fn MPI_Ssend | MPI_Ssend_c(
        buf: *const c_void, count: IntOrCount, datatype: MPI_Datatype, dest: c_int, tag: c_int,
        comm: MPI_Comm,
    ) on comm => message::send::<Synchronous>;
    fn MPI_Ssend_init | MPI_Ssend_init_c(
        buf: *const c_void, count: IntOrCount, datatype: MPI_Datatype, dest: c_int, tag: c_int,
        comm: MPI_Comm, request: *mut MPI_Request,
    ) on comm => message::prepare_send::<Synchronous>;
}
