//! Summaries of one list of values.

pub fn column_of(rows: &[f32], dimensions: usize, column: usize) -> impl Iterator<Item = f32> + Clone {
    rows.iter().skip(column).step_by(dimensions).copied()
}

/// The numbered rows, in that order.
pub fn gather(rows: &[f32], dimensions: usize, numbers: impl IntoIterator<Item = usize>) -> Vec<f32> {
    let numbers = numbers.into_iter();
    let mut gathered = Vec::with_capacity(numbers.size_hint().0 * dimensions);
    numbers.for_each(|row| gathered.extend_from_slice(&rows[row * dimensions..][..dimensions]));
    gathered
}

/// The population standard deviation.
pub fn mean_and_deviation(values: impl Iterator<Item = f32> + Clone) -> (f64, f64) {
    let count = values.clone().count() as f64;
    let mean = values.clone().map(f64::from).sum::<f64>() / count;
    (mean, (values.map(|value| (f64::from(value) - mean).powi(2)).sum::<f64>() / count).sqrt())
}

/// The values that these shares of the list lie below; 0 for an empty list.
pub fn quantiles<const N: usize>(values: impl IntoIterator<Item = f32>, shares: [f64; N]) -> [f32; N] {
    let mut values: Vec<f32> = values.into_iter().collect();
    let Some(last) = values.len().checked_sub(1) else { return [0.0; N] };
    shares
        .map(|share| *values.select_nth_unstable_by((share * last as f64).round() as usize, f32::total_cmp).1)
}

/// The first one, for values that are not negative.
pub fn position_of_least(values: &[f32]) -> usize {
    let least = values.iter().map(|value| value.to_bits()).min();
    values.iter().position(|value| Some(value.to_bits()) == least).unwrap_or_default()
}
