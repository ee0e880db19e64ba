//! One scrape of an agent's metrics.

pub struct Metrics {
    pub text: String,
}

impl Metrics {
    /// The values of the series with this name and at least these labels.
    pub fn values(&self, name: &str, labels: &[(&str, &str)]) -> Vec<f64> {
        let value = |line: &str| {
            let (series, value) = line.strip_prefix(name)?.rsplit_once(' ')?;
            let has = |(key, value): &(&str, &str)| {
                ['{', ','].iter().any(|before| series.contains(&format!("{before}{key}=\"{value}\"")))
            };
            ((series.is_empty() || series.starts_with('{')) && labels.iter().all(has)).then(|| value.parse().ok())?
        };
        self.text.lines().filter_map(value).collect()
    }

    /// The sum of those series, for counters and gauges of whole numbers. None is zero.
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "they are counts")]
    pub fn count(&self, name: &str, labels: &[(&str, &str)]) -> u64 {
        self.values(name, labels).iter().sum::<f64>() as u64
    }
}
