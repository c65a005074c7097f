//! Conditions and literals, from the tuples that `_condition.py` makes.

use batchwell::{Comparison, Condition, Literal};
use pyo3::{
    exceptions::PyValueError,
    prelude::*,
    types::{PyBytes, PyFloat, PyInt, PyString},
};

pub(crate) fn literal(of: &Bound<'_, PyAny>) -> PyResult<Literal> {
    Ok(if of.is_instance_of::<PyInt>() {
        of.extract().map(Literal::Integer).or_else(|_| of.extract().map(Literal::Float))?
    } else if let Ok(text) = of.cast::<PyString>() {
        text.to_str()?.into()
    } else if of.is_instance_of::<PyFloat>() {
        Literal::Float(of.extract()?)
    } else if let Ok(bytes) = of.cast::<PyBytes>() {
        Literal::Text(bytes.as_bytes().into())
    } else {
        let (is_time, nanoseconds): (bool, i128) = of.extract()?;
        if is_time { Literal::Time(nanoseconds) } else { Literal::Duration(nanoseconds) }
    })
}

pub(crate) fn literals(of: &Bound<'_, PyAny>) -> PyResult<Vec<Literal>> {
    of.try_iter()?.map(|item| literal(&item?)).collect()
}

pub(crate) fn condition(of: &Bound<'_, PyAny>) -> PyResult<Condition> {
    let part = |nth: usize| of.get_item(nth);
    let (name, inner) = (
        || part(1)?.extract::<String>(),
        || part(1)?.try_iter()?.map(|item| condition(&item?)).collect::<PyResult<_>>(),
    );
    let comparison = || {
        use Comparison::*;
        let signs = [
            ("<", Less),
            ("<=", LessOrEqual),
            ("==", Equal),
            ("!=", NotEqual),
            (">=", GreaterOrEqual),
            (">", Greater),
        ];
        let sign: String = part(2)?.extract()?;
        signs
            .into_iter()
            .find(|(known, _)| *known == sign)
            .map(|(_, how)| how)
            .ok_or_else(|| PyValueError::new_err(sign))
    };
    Ok(match &*part(0)?.extract::<String>()? {
        "value" => Condition::Compare(name()?, comparison()?, literal(&part(3)?)?),
        "length" => Condition::CompareLength(name()?, comparison()?, literal(&part(3)?)?),
        "column" => Condition::CompareColumns(name()?, comparison()?, part(3)?.extract()?),
        "isin" => Condition::IsIn(name()?, literals(&part(2)?)?),
        "match" => Condition::Matches(
            name()?,
            crate::strings::way(&part(2)?.extract::<String>()?),
            part(3)?.extract()?,
        ),
        "missing" => Condition::IsMissing(name()?),
        "&" => Condition::All(inner()?),
        "|" => Condition::Any(inner()?),
        _ => Condition::Not(condition(&part(1)?)?.into()),
    })
}
