//! The calls that find a predefined datatype by its properties.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::Type;
use super::recipe::Recipe;
use crate::abi::*;
use crate::argument::Out;
use crate::error::{Result, bail};
use crate::handle::{self, Ref};
use crate::lock;

const INTEGERS: [MPI_Datatype; 5] =
    [MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8, MPI_INTEGER16];
/// The decimal digits of each of [`INTEGERS`].
const INTEGER_RANGES: [c_int; 5] = [2, 4, 9, 18, 38];

/// Fortran's floating-point kinds: precision, exponent range, and the real and the complex type.
const FLOATS: &[(c_int, c_int, [MPI_Datatype; 2])] = &[
    (6, 37, [MPI_REAL4, MPI_COMPLEX8]),
    (15, 307, [MPI_REAL8, MPI_COMPLEX16]),
    #[cfg(target_arch = "x86_64")]
    (18, 4931, [MPI_LONG_DOUBLE, MPI_C_LONG_DOUBLE_COMPLEX]),
    (33, 4931, [MPI_REAL16, MPI_COMPLEX32]),
];

/// The value's type, the index's and the pair's.
const PAIRS: [[MPI_Datatype; 3]; 9] = [
    [MPI_FLOAT, MPI_INT, MPI_FLOAT_INT],
    [MPI_DOUBLE, MPI_INT, MPI_DOUBLE_INT],
    [MPI_LONG, MPI_INT, MPI_LONG_INT],
    [MPI_INT, MPI_INT, MPI_2INT],
    [MPI_SHORT, MPI_INT, MPI_SHORT_INT],
    [MPI_LONG_DOUBLE, MPI_INT, MPI_LONG_DOUBLE_INT],
    [MPI_REAL, MPI_REAL, MPI_2REAL],
    [MPI_DOUBLE_PRECISION, MPI_DOUBLE_PRECISION, MPI_2DOUBLE_PRECISION],
    [MPI_INTEGER, MPI_INTEGER, MPI_2INTEGER],
];

pub fn value_index(value: Ref<Type>, index: Ref<Type>, pair: Out<MPI_Datatype>) -> Result<()> {
    let row = PAIRS.iter().find(|row| row[..2] == [value.handle(), index.handle()]);
    pair.set(row.map_or(MPI_DATATYPE_NULL, |row| row[2]));
    Ok(())
}

pub fn by_size(class: c_int, size: usize, out: Out<MPI_Datatype>) -> Result<()> {
    let (kind, candidates): (_, &[_]) = match class {
        MPI_TYPECLASS_INTEGER => ("integer", &INTEGERS),
        MPI_TYPECLASS_REAL => ("real", &[MPI_REAL2, MPI_REAL4, MPI_REAL8, MPI_REAL16]),
        MPI_TYPECLASS_COMPLEX => {
            ("complex", &[MPI_COMPLEX4, MPI_COMPLEX8, MPI_COMPLEX16, MPI_COMPLEX32])
        }
        _ => bail!(MPI_ERR_ARG, "typeclass is {class}, which is no MPI_TYPECLASS constant"),
    };
    for &candidate in candidates {
        if handle::get::<Type>(candidate, "the match")?.layout.size() == size {
            out.set(candidate);
            return Ok(());
        }
    }
    bail!(MPI_ERR_ARG, "no {kind} type has {size} bytes")
}

pub fn fortran_integer(range: c_int, out: Out<MPI_Datatype>) -> Result<()> {
    let Some(kind) = INTEGER_RANGES.iter().position(|&most| range <= most) else {
        bail!(MPI_ERR_ARG, "no integer type has {range} digits")
    };
    fortran_kind(MPI_COMBINER_F90_INTEGER, &[range], INTEGERS[kind], out)
}

pub fn fortran_float<const COMPLEX: bool>(
    precision: c_int,
    range: c_int,
    out: Out<MPI_Datatype>,
) -> Result<()> {
    if precision == MPI_UNDEFINED && range == MPI_UNDEFINED {
        bail!(MPI_ERR_ARG, "p and r are both MPI_UNDEFINED");
    }
    let Some((.., types)) = FLOATS.iter().find(|kind| precision <= kind.0 && range <= kind.1)
    else {
        bail!(MPI_ERR_ARG, "no type has a precision of {precision} and a range of {range}")
    };
    let combiner = if COMPLEX { MPI_COMBINER_F90_COMPLEX } else { MPI_COMBINER_F90_REAL };
    fortran_kind(combiner, &[precision, range], types[usize::from(COMPLEX)], out)
}

/// The twin of `basic` that remembers `arguments`. It cannot be freed, so it is made only once.
fn fortran_kind(
    combiner: c_int,
    arguments: &[c_int],
    basic: MPI_Datatype,
    out: Out<MPI_Datatype>,
) -> Result<()> {
    static MADE: Mutex<BTreeMap<(c_int, Vec<c_int>), MPI_Datatype>> = Mutex::new(BTreeMap::new());
    let (mut made, key) = (lock(&MADE), (combiner, arguments.to_vec()));
    if !made.contains_key(&key) {
        let mut recipe = Recipe::new(combiner);
        for &argument in arguments {
            recipe.integer(argument);
        }
        let layout = handle::get::<Type>(basic, "the kind")?.layout.clone();
        let twin = Type { recipe: Some(Arc::new(recipe)), ..Type::basic(basic, layout, "") };
        made.insert(key.clone(), handle::insert(twin)?);
    }
    out.set(made[&key]);
    Ok(())
}
