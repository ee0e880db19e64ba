//! Sizes in bytes, as Kubernetes writes them.

#[derive(Debug, thiserror::Error)]
#[error("it is not a size such as 128Mi, 1.5Gi or 500M")]
pub struct SizeError;

/// Also takes `MiB` and `MB`. A small `m` would be a thousandth in Kubernetes, so it is refused.
pub fn parse_size(text: &str) -> Result<u64, SizeError> {
    let text = text.trim();
    let (number, unit) =
        text.split_at(text.find(|each: char| !each.is_ascii_digit() && each != '.').unwrap_or(text.len()));
    let factor: u128 = match unit.trim_start().strip_suffix('B').unwrap_or(unit.trim_start()) {
        "" => 1,
        "k" | "K" => 1000,
        "M" => 1_000_000,
        "G" => 1_000_000_000,
        "Ki" => 1 << 10,
        "Mi" => 1 << 20,
        "Gi" => 1 << 30,
        _ => return Err(SizeError),
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u64 = format!("{whole}{fraction}").parse().map_err(|_| SizeError)?;
    let scale = u32::try_from(fraction.len()).ok().and_then(|places| 10_u128.checked_pow(places)).ok_or(SizeError)?;
    u64::try_from(u128::from(digits) * factor / scale).map_err(|_| SizeError)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_write_them() {
        for (text, bytes) in
            [("0", 0), ("4096", 4096), ("64Ki", 65_536), ("1.5Gi", 3 << 29), ("2 MiB", 2 << 20), ("5MB", 5_000_000)]
        {
            assert_eq!(parse_size(text).unwrap(), bytes, "{text}");
        }
        for text in ["", "Mi", "-1", "5m", "1.2.3", "99999999999999Gi", "lots"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
