// Names that MPI-3 removed, and that older programs still use.

functions! {
    fn MPI_Address(location: *const c_void, address: *mut MPI_Aint) => datatype::query::address;
    fn MPI_Errhandler_create(
        comm_errhandler_fn: Option<MPI_Comm_errhandler_function>, errhandler: *mut MPI_Errhandler,
    ) => handler::create::<Communicator>;
    fn MPI_Errhandler_get(
        comm: MPI_Comm, errhandler: *mut MPI_Errhandler,
    ) on comm => handler::get::<Communicator>;
    fn MPI_Errhandler_set(
        comm: MPI_Comm, errhandler: MPI_Errhandler,
    ) on comm => handler::set::<Communicator>;
    fn MPI_Type_extent(datatype: MPI_Datatype, extent: *mut MPI_Aint) => datatype::query::extent;
    fn MPI_Type_hindexed(
        count: c_int, blocklengths: *const c_int, displacements: *const MPI_Aint,
        oldtype: MPI_Datatype, newtype: *mut MPI_Datatype,
    ) => datatype::construct::indexed::<true>;
    fn MPI_Type_hvector(
        count: c_int, blocklength: c_int, stride: MPI_Aint, oldtype: MPI_Datatype,
        newtype: *mut MPI_Datatype,
    ) => datatype::construct::vector::<true>;
    fn MPI_Type_lb(
        datatype: MPI_Datatype, displacement: *mut MPI_Aint,
    ) => datatype::query::lower_bound;
    fn MPI_Type_struct(
        count: c_int, blocklengths: *const c_int, displacements: *const MPI_Aint,
        types: *const MPI_Datatype, newtype: *mut MPI_Datatype,
    ) => datatype::construct::structure;
    fn MPI_Type_ub(
        datatype: MPI_Datatype, displacement: *mut MPI_Aint,
    ) => datatype::query::upper_bound;
}
