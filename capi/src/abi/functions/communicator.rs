// Communicators and groups.

functions! {
    fn MPI_Comm_compare(
        comm1: MPI_Comm, comm2: MPI_Comm, result: *mut c_int,
    ) on comm1 => communicator::compare;
    fn MPI_Comm_create(
        comm: MPI_Comm, group: MPI_Group, newcomm: *mut MPI_Comm,
    ) on comm => communicator::construct::create;
    fn MPI_Comm_create_group(
        comm: MPI_Comm, group: MPI_Group, tag: c_int, newcomm: *mut MPI_Comm,
    ) on comm => communicator::construct::create_among;
    fn MPI_Comm_dup(comm: MPI_Comm, newcomm: *mut MPI_Comm) on comm => communicator::construct::dup;
    fn MPI_Comm_dup_with_info(
        comm: MPI_Comm, info: MPI_Info, newcomm: *mut MPI_Comm,
    ) on comm => communicator::construct::dup_with_info;
    fn MPI_Comm_free(comm: *mut MPI_Comm) on comm => communicator::free;
    fn MPI_Comm_get_info(
        comm: MPI_Comm, info_used: *mut MPI_Info,
    ) on comm => communicator::get_info;
    fn MPI_Comm_group(comm: MPI_Comm, group: *mut MPI_Group) on comm => communicator::group;
    fn MPI_Comm_idup(
        comm: MPI_Comm, newcomm: *mut MPI_Comm, request: *mut MPI_Request,
    ) on comm => communicator::construct::start_dup;
    fn MPI_Comm_idup_with_info(
        comm: MPI_Comm, info: MPI_Info, newcomm: *mut MPI_Comm, request: *mut MPI_Request,
    ) on comm => communicator::construct::start_dup_with_info;
    #[hot]
    fn MPI_Comm_rank(comm: MPI_Comm, rank: *mut c_int) on comm => communicator::rank;
    fn MPI_Comm_remote_group(
        comm: MPI_Comm, group: *mut MPI_Group,
    ) on comm => communicator::remote_group;
    fn MPI_Comm_remote_size(comm: MPI_Comm, size: *mut c_int) on comm => communicator::remote_size;
    fn MPI_Comm_set_info(comm: MPI_Comm, info: MPI_Info) on comm => communicator::set_info;
    #[hot]
    fn MPI_Comm_size(comm: MPI_Comm, size: *mut c_int) on comm => communicator::size;
    fn MPI_Comm_split(
        comm: MPI_Comm, color: c_int, key: c_int, newcomm: *mut MPI_Comm,
    ) on comm => communicator::construct::split;
    fn MPI_Comm_split_type(
        comm: MPI_Comm, split_type: c_int, key: c_int, info: MPI_Info, newcomm: *mut MPI_Comm,
    ) on comm => communicator::construct::split_type;
    fn MPI_Comm_test_inter(comm: MPI_Comm, flag: *mut c_int) on comm => communicator::is_inter;
    fn MPI_Group_compare(
        group1: MPI_Group, group2: MPI_Group, result: *mut c_int,
    ) => group::compare;
    fn MPI_Group_difference(
        group1: MPI_Group, group2: MPI_Group, newgroup: *mut MPI_Group,
    ) => group::difference;
    fn MPI_Group_excl(
        group: MPI_Group, n: c_int, ranks: *const c_int, newgroup: *mut MPI_Group,
    ) => group::exclude;
    fn MPI_Group_free(group: *mut MPI_Group) => group::free;
    fn MPI_Group_incl(
        group: MPI_Group, n: c_int, ranks: *const c_int, newgroup: *mut MPI_Group,
    ) => group::include;
    fn MPI_Group_intersection(
        group1: MPI_Group, group2: MPI_Group, newgroup: *mut MPI_Group,
    ) => group::intersection;
    fn MPI_Group_range_excl(
        group: MPI_Group, n: c_int, ranges: *mut [c_int; 3], newgroup: *mut MPI_Group,
    ) => group::exclude_ranges;
    fn MPI_Group_range_incl(
        group: MPI_Group, n: c_int, ranges: *mut [c_int; 3], newgroup: *mut MPI_Group,
    ) => group::include_ranges;
    fn MPI_Group_rank(group: MPI_Group, rank: *mut c_int) => group::rank;
    fn MPI_Group_size(group: MPI_Group, size: *mut c_int) => group::size;
    fn MPI_Group_translate_ranks(
        group1: MPI_Group, n: c_int, ranks1: *const c_int, group2: MPI_Group, ranks2: *mut c_int,
    ) => group::translate;
    fn MPI_Group_union(
        group1: MPI_Group, group2: MPI_Group, newgroup: *mut MPI_Group,
    ) => group::union;
    fn MPI_Intercomm_create(
        local_comm: MPI_Comm, local_leader: c_int, peer_comm: MPI_Comm, remote_leader: c_int,
        tag: c_int, newintercomm: *mut MPI_Comm,
    ) on local_comm => communicator::construct::connect;
    fn MPI_Intercomm_merge(
        intercomm: MPI_Comm, high: c_int, newintracomm: *mut MPI_Comm,
    ) on intercomm => communicator::construct::merge;
}
