// Datatypes and reduction operations.

functions! {
    fn MPI_Aint_add(base: MPI_Aint, disp: MPI_Aint) -> MPI_Aint => datatype::query::address_sum;
    fn MPI_Aint_diff(addr1: MPI_Aint, addr2: MPI_Aint) -> MPI_Aint => datatype::query::address_difference;
    fn MPI_Get_address(location: *const c_void, address: *mut MPI_Aint) => datatype::query::address;
    fn MPI_Op_commutative(op: MPI_Op, commute: *mut c_int) => op::is_commutative;
    fn MPI_Op_create(
        user_fn: Option<MPI_User_function>, commute: c_int, op: *mut MPI_Op,
    ) => op::create;
    fn MPI_Op_create_c(
        user_fn: Option<MPI_User_function_c>, commute: c_int, op: *mut MPI_Op,
    ) => op::create_large;
    fn MPI_Op_free(op: *mut MPI_Op) => op::free;
    fn MPI_Pack | MPI_Pack_c(
        inbuf: *const c_void, incount: IntOrCount, datatype: MPI_Datatype, outbuf: *mut c_void,
        outsize: IntOrCount, position: *mut IntOrCount, comm: MPI_Comm,
    ) on comm => datatype::pack::pack;
    fn MPI_Pack_external | MPI_Pack_external_c(
        datarep: *const c_char, inbuf: *const c_void, incount: IntOrCount, datatype: MPI_Datatype,
        outbuf: *mut c_void, outsize: AintOrCount, position: *mut AintOrCount,
    ) => datatype::pack::pack_external;
    fn MPI_Pack_external_size | MPI_Pack_external_size_c(
        datarep: *const c_char, incount: IntOrCount, datatype: MPI_Datatype, size: *mut AintOrCount,
    ) => datatype::pack::size_external;
    fn MPI_Pack_size | MPI_Pack_size_c(
        incount: IntOrCount, datatype: MPI_Datatype, comm: MPI_Comm, size: *mut IntOrCount,
    ) on comm => datatype::pack::size;
    fn MPI_Reduce_local | MPI_Reduce_local_c(
        inbuf: *const c_void, inoutbuf: *mut c_void, count: IntOrCount, datatype: MPI_Datatype,
        op: MPI_Op,
    ) => op::reduce_local;
    fn MPI_Type_commit(datatype: *mut MPI_Datatype) => datatype::construct::commit;
    fn MPI_Type_contiguous | MPI_Type_contiguous_c(
        count: IntOrCount, oldtype: MPI_Datatype, newtype: *mut MPI_Datatype,
    ) => datatype::construct::contiguous;
    fn MPI_Type_create_darray | MPI_Type_create_darray_c(
        size: c_int, rank: c_int, ndims: c_int, gsizes: *const IntOrCount, distribs: *const c_int,
        dargs: *const c_int, psizes: *const c_int, order: c_int, oldtype: MPI_Datatype,
        newtype: *mut MPI_Datatype,
    ) => datatype::construct::darray;
    fn MPI_Type_create_f90_complex(
        p: c_int, r: c_int, newtype: *mut MPI_Datatype,
    ) => datatype::matching::fortran_float::<true>;
    fn MPI_Type_create_f90_integer(
        r: c_int, newtype: *mut MPI_Datatype,
    ) => datatype::matching::fortran_integer;
    fn MPI_Type_create_f90_real(
        p: c_int, r: c_int, newtype: *mut MPI_Datatype,
    ) => datatype::matching::fortran_float::<false>;
    fn MPI_Type_create_hindexed | MPI_Type_create_hindexed_c(
        count: IntOrCount, blocklengths: *const IntOrCount, displacements: *const AintOrCount,
        oldtype: MPI_Datatype, newtype: *mut MPI_Datatype,
    ) => datatype::construct::indexed::<true>;
    fn MPI_Type_create_hindexed_block | MPI_Type_create_hindexed_block_c(
        count: IntOrCount, blocklength: IntOrCount, displacements: *const AintOrCount,
        oldtype: MPI_Datatype, newtype: *mut MPI_Datatype,
    ) => datatype::construct::indexed_block::<true>;
    fn MPI_Type_create_hvector | MPI_Type_create_hvector_c(
        count: IntOrCount, blocklength: IntOrCount, stride: AintOrCount, oldtype: MPI_Datatype,
        newtype: *mut MPI_Datatype,
    ) => datatype::construct::vector::<true>;
    fn MPI_Type_create_indexed_block | MPI_Type_create_indexed_block_c(
        count: IntOrCount, blocklength: IntOrCount, displacements: *const IntOrCount,
        oldtype: MPI_Datatype, newtype: *mut MPI_Datatype,
    ) => datatype::construct::indexed_block::<false>;
    fn MPI_Type_create_resized | MPI_Type_create_resized_c(
        oldtype: MPI_Datatype, lb: AintOrCount, extent: AintOrCount, newtype: *mut MPI_Datatype,
    ) => datatype::construct::resized;
    fn MPI_Type_create_struct | MPI_Type_create_struct_c(
        count: IntOrCount, blocklengths: *const IntOrCount, displacements: *const AintOrCount,
        types: *const MPI_Datatype, newtype: *mut MPI_Datatype,
    ) => datatype::construct::structure;
    fn MPI_Type_create_subarray | MPI_Type_create_subarray_c(
        ndims: c_int, sizes: *const IntOrCount, subsizes: *const IntOrCount,
        starts: *const IntOrCount, order: c_int, oldtype: MPI_Datatype, newtype: *mut MPI_Datatype,
    ) => datatype::construct::subarray;
    fn MPI_Type_dup(
        oldtype: MPI_Datatype, newtype: *mut MPI_Datatype,
    ) => datatype::construct::duplicate;
    fn MPI_Type_free(datatype: *mut MPI_Datatype) => datatype::construct::free;
    fn MPI_Type_get_contents(
        datatype: MPI_Datatype, max_integers: c_int, max_addresses: c_int, max_datatypes: c_int,
        integers: *mut c_int, addresses: *mut MPI_Aint, datatypes: *mut MPI_Datatype,
    ) => datatype::recipe::contents;
    fn MPI_Type_get_contents_c(
        datatype: MPI_Datatype, max_integers: MPI_Count, max_addresses: MPI_Count,
        max_large_counts: MPI_Count, max_datatypes: MPI_Count, integers: *mut c_int,
        addresses: *mut MPI_Aint, large_counts: *mut MPI_Count, datatypes: *mut MPI_Datatype,
    ) => datatype::recipe::contents_large;
    fn MPI_Type_get_envelope(
        datatype: MPI_Datatype, num_integers: *mut c_int, num_addresses: *mut c_int,
        num_datatypes: *mut c_int, combiner: *mut c_int,
    ) => datatype::recipe::envelope;
    fn MPI_Type_get_envelope_c(
        datatype: MPI_Datatype, num_integers: *mut MPI_Count, num_addresses: *mut MPI_Count,
        num_large_counts: *mut MPI_Count, num_datatypes: *mut MPI_Count, combiner: *mut c_int,
    ) => datatype::recipe::envelope_large;
    fn MPI_Type_get_extent | MPI_Type_get_extent_c(
        datatype: MPI_Datatype, lb: *mut AintOrCount, extent: *mut AintOrCount,
    ) => datatype::query::bounds;
    fn MPI_Type_get_extent_x(
        datatype: MPI_Datatype, lb: *mut MPI_Count, extent: *mut MPI_Count,
    ) => datatype::query::bounds;
    fn MPI_Type_get_true_extent | MPI_Type_get_true_extent_c(
        datatype: MPI_Datatype, true_lb: *mut AintOrCount, true_extent: *mut AintOrCount,
    ) => datatype::query::true_bounds;
    fn MPI_Type_get_true_extent_x(
        datatype: MPI_Datatype, true_lb: *mut MPI_Count, true_extent: *mut MPI_Count,
    ) => datatype::query::true_bounds;
    fn MPI_Type_get_value_index(
        value_type: MPI_Datatype, index_type: MPI_Datatype, pair_type: *mut MPI_Datatype,
    ) => datatype::matching::value_index;
    fn MPI_Type_indexed | MPI_Type_indexed_c(
        count: IntOrCount, blocklengths: *const IntOrCount, displacements: *const IntOrCount,
        oldtype: MPI_Datatype, newtype: *mut MPI_Datatype,
    ) => datatype::construct::indexed::<false>;
    fn MPI_Type_match_size(
        typeclass: c_int, size: c_int, datatype: *mut MPI_Datatype,
    ) => datatype::matching::by_size;
    fn MPI_Type_size | MPI_Type_size_c(
        datatype: MPI_Datatype, size: *mut IntOrCount,
    ) => datatype::query::size;
    fn MPI_Type_size_x(datatype: MPI_Datatype, size: *mut MPI_Count) => datatype::query::size;
    fn MPI_Type_vector | MPI_Type_vector_c(
        count: IntOrCount, blocklength: IntOrCount, stride: IntOrCount, oldtype: MPI_Datatype,
        newtype: *mut MPI_Datatype,
    ) => datatype::construct::vector::<false>;
    fn MPI_Unpack | MPI_Unpack_c(
        inbuf: *const c_void, insize: IntOrCount, position: *mut IntOrCount, outbuf: *mut c_void,
        outcount: IntOrCount, datatype: MPI_Datatype, comm: MPI_Comm,
    ) on comm => datatype::pack::unpack;
    fn MPI_Unpack_external | MPI_Unpack_external_c(
        datarep: *const c_char, inbuf: *const c_void, insize: AintOrCount,
        position: *mut AintOrCount, outbuf: *mut c_void, outcount: IntOrCount,
        datatype: MPI_Datatype,
    ) => datatype::pack::unpack_external;
}
