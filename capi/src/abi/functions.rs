// The tables in `functions/`, which hold every function of the ABI. `export.rs` explains the rows.

chapters! {
    attribute,
    collective,
    communicator,
    conversion,
    datatype,
    environment,
    error,
    file,
    info,
    neighbor,
    one_sided,
    point_to_point,
    process,
    removed,
    request,
    tools,
    topology,
}
