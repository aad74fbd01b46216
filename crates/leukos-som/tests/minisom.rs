//! Updates and errors against MiniSom 2.3.6, as `scripts/minisom_values.py` recorded them.

use leukos_som::{Map, Metric, Neighbourhood, Schedule, Shape};

#[derive(serde::Deserialize)]
struct Case {
    shape: Shape,
    sigma: f32,
    rate: f32,
    rows: Vec<f32>,
    start: Vec<f32>,
    order: Vec<usize>,
    weights: Vec<f32>,
    winners: Vec<usize>,
    errors: Vec<f32>,
}

#[test]
fn the_same_start_and_order_give_the_same_map() {
    let cases: Vec<Case> = serde_json::from_str(include_str!("values/minisom.json")).unwrap();
    assert_eq!(cases.len(), 3);
    for case in cases {
        let mut map = Map::new(case.shape.into(), Metric::Euclidean, &case.start);
        let schedule = Schedule::Asymptotic { sigma: case.sigma, rate: case.rate };
        map.train(
            &case.rows,
            case.order.iter().copied(),
            case.order.len(),
            Neighbourhood::Gaussian,
            schedule,
        );
        let hits = map.hits(&case.rows);
        assert_eq!(hits.iter().map(|hit| hit.node).collect::<Vec<_>>(), case.winners);
        let found = map.weights().iter().copied().chain(hits.iter().map(|hit| hit.error));
        for (found, expected) in found.zip(case.weights.iter().chain(&case.errors)) {
            assert!((found - expected).abs() < 5e-6, "{:?}: {found} for {expected}", case.shape);
        }
    }
}
