// Sessions, and starting and connecting processes.

functions! {
    fn MPI_Close_port(port_name: *const c_char);
    fn MPI_Comm_accept(
        port_name: *const c_char, info: MPI_Info, root: c_int, comm: MPI_Comm,
        newcomm: *mut MPI_Comm,
    ) on comm;
    fn MPI_Comm_connect(
        port_name: *const c_char, info: MPI_Info, root: c_int, comm: MPI_Comm,
        newcomm: *mut MPI_Comm,
    ) on comm;
    fn MPI_Comm_create_from_group(
        group: MPI_Group, stringtag: *const c_char, info: MPI_Info, errhandler: MPI_Errhandler,
        newcomm: *mut MPI_Comm,
    ) on errhandler;
    fn MPI_Comm_disconnect(comm: *mut MPI_Comm) on comm;
    fn MPI_Comm_get_parent(parent: *mut MPI_Comm) => environment::parent;
    fn MPI_Comm_join(fd: c_int, intercomm: *mut MPI_Comm);
    fn MPI_Comm_spawn(
        command: *const c_char, argv: *mut *mut c_char, maxprocs: c_int, info: MPI_Info,
        root: c_int, comm: MPI_Comm, intercomm: *mut MPI_Comm, errcodes: *mut c_int,
    ) on comm;
    fn MPI_Comm_spawn_multiple(
        count: c_int, commands: *mut *mut c_char, argv: *mut *mut *mut c_char,
        maxprocs: *const c_int, info: *const MPI_Info, root: c_int, comm: MPI_Comm,
        intercomm: *mut MPI_Comm, errcodes: *mut c_int,
    ) on comm;
    fn MPI_Group_from_session_pset(
        session: MPI_Session, pset_name: *const c_char, newgroup: *mut MPI_Group,
    );
    fn MPI_Intercomm_create_from_groups(
        local_group: MPI_Group, local_leader: c_int, remote_group: MPI_Group, remote_leader: c_int,
        stringtag: *const c_char, info: MPI_Info, errhandler: MPI_Errhandler,
        newintercomm: *mut MPI_Comm,
    ) on errhandler;
    fn MPI_Lookup_name(service_name: *const c_char, info: MPI_Info, port_name: *mut c_char);
    fn MPI_Open_port(info: MPI_Info, port_name: *mut c_char);
    fn MPI_Publish_name(service_name: *const c_char, info: MPI_Info, port_name: *const c_char);
    fn MPI_Session_attach_buffer | MPI_Session_attach_buffer_c(
        session: MPI_Session, buffer: *mut c_void, size: IntOrCount,
    );
    fn MPI_Session_call_errhandler(session: MPI_Session, errorcode: c_int);
    fn MPI_Session_create_errhandler(
        session_errhandler_fn: Option<MPI_Session_errhandler_function>,
        errhandler: *mut MPI_Errhandler,
    );
    fn MPI_Session_detach_buffer | MPI_Session_detach_buffer_c(
        session: MPI_Session, buffer_addr: *mut c_void, size: *mut IntOrCount,
    );
    fn MPI_Session_finalize(session: *mut MPI_Session);
    fn MPI_Session_flush_buffer(session: MPI_Session);
    fn MPI_Session_get_errhandler(session: MPI_Session, errhandler: *mut MPI_Errhandler);
    fn MPI_Session_get_info(session: MPI_Session, info_used: *mut MPI_Info);
    fn MPI_Session_get_nth_pset(
        session: MPI_Session, info: MPI_Info, n: c_int, pset_len: *mut c_int,
        pset_name: *mut c_char,
    );
    fn MPI_Session_get_num_psets(session: MPI_Session, info: MPI_Info, npset_names: *mut c_int);
    fn MPI_Session_get_pset_info(
        session: MPI_Session, pset_name: *const c_char, info: *mut MPI_Info,
    );
    fn MPI_Session_iflush_buffer(session: MPI_Session, request: *mut MPI_Request);
    fn MPI_Session_init(
        info: MPI_Info, errhandler: MPI_Errhandler, session: *mut MPI_Session,
    ) on errhandler;
    fn MPI_Session_set_errhandler(session: MPI_Session, errhandler: MPI_Errhandler);
    fn MPI_Unpublish_name(service_name: *const c_char, info: MPI_Info, port_name: *const c_char);
}
