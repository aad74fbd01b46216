//! Each address as one call into the library. None takes a path: files are reached by cells' ids alone.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::body::Body;
use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use leukos::io::Context;
use leukos::review::{Correction, Filter, Review};
use leukos::{Error, Format, Overlays, Picture};
use serde::Deserialize;
use serde_json::json;

const LARGEST_REQUEST: usize = 32 << 20;
const MOST_TILES: usize = 1000;
/// What the page offers to download.
const DOWNLOADS: [(&str, Format); 6] = [
    ("cells.csv", Format::Table),
    ("cells.fcs", Format::Fcs),
    ("cells.geojson", Format::GeoJson),
    ("coco.json", Format::Coco),
    ("cleaned.npz", Format::Stack),
    ("corrections.csv", Format::Corrections),
];

macro_rules! files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../page/", $name)))),*] };
}
const PAGE: [(&str, &str); 13] = files!(
    "index.html",
    "style.css",
    "icon.svg",
    "main.js",
    "api.js",
    "dom.js",
    "session.js",
    "map.js",
    "histogram.js",
    "gallery.js",
    "controls.js",
    "differential.js",
    "details.js"
);

pub struct Desk {
    pub review: Mutex<Review>,
    pub folder: PathBuf,
    pub reviewer: String,
}

type Shared = State<Arc<Desk>>;

impl Desk {
    pub fn review(&self) -> MutexGuard<'_, Review> {
        self.review.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Deserialize)]
struct Slice {
    filter: Filter,
    from: usize,
    to: usize,
}

pub fn router(desk: Arc<Desk>) -> Router {
    let router = Router::new()
        .route("/", get(|| file(Path("index.html".into()))))
        .route("/{file}", get(file))
        .route("/api/overview", get(|desk: Shared| answer(desk, |desk| desk.review().overview().map(Json))))
        .route("/api/version", get(|desk: Shared| answer(desk, |desk| desk.review().version().map(Json))))
        .route(
            "/api/state/{sample}",
            get(|desk: Shared, Path(sample): Path<usize>| {
                answer(desk, move |desk| desk.review().state(sample).map(Json))
            }),
        )
        .route(
            "/api/means",
            post(|desk: Shared, Json(column): Json<String>| {
                answer(desk, move |desk| desk.review().node_means(&column).map(Json))
            }),
        )
        .route(
            "/api/cell/{id}",
            get(|desk: Shared, Path(id): Path<usize>| {
                answer(desk, move |desk| desk.review().details(id).map(Json))
            }),
        )
        .route("/api/tiles", post(tiles))
        .route("/api/ids", post(ids))
        .route("/api/correct", post(correct))
        .route("/thumbnail/{id}", get(thumbnail))
        .route(
            "/field/{id}",
            get(|desk: Shared, Path(id): Path<usize>| {
                answer(desk, move |desk| desk.review().field(id).map(image))
            }),
        )
        .route("/export/{name}", get(download));
    router.layer(DefaultBodyLimit::max(LARGEST_REQUEST)).with_state(desk)
}

/// Runs `work` where it may block. An error's message is the answer's text.
async fn answer<T: IntoResponse + Send + 'static>(
    State(desk): Shared,
    work: impl FnOnce(&Desk) -> leukos::Result<T> + Send + 'static,
) -> Response {
    match tokio::task::spawn_blocking(move || work(&desk)).await {
        Ok(Ok(value)) => value.into_response(),
        Ok(Err(error @ Error::Database { .. })) => {
            (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response()
        }
        Ok(Err(error)) => (StatusCode::UNPROCESSABLE_ENTITY, error.to_string()).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

async fn file(Path(name): Path<String>) -> Response {
    let media_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let found = PAGE.into_iter().find(|file| file.0 == name);
    found
        .map(|(_, text)| ([(header::CONTENT_TYPE, media_type)], text))
        .ok_or(StatusCode::NOT_FOUND)
        .into_response()
}

async fn tiles(desk: Shared, Json(Slice { filter, from, to }): Json<Slice>) -> Response {
    answer(desk, move |desk| {
        desk.review().page(&filter, from..to.min(from.saturating_add(MOST_TILES))).map(Json)
    })
    .await
}

async fn ids(desk: Shared, Json(Slice { filter, from, to }): Json<Slice>) -> Response {
    answer(desk, move |desk| {
        Ok(Json(Vec::from_iter(desk.review().cells(&filter)?.into_iter().take(to).skip(from))))
    })
    .await
}

async fn correct(desk: Shared, Json(correction): Json<Correction>) -> Response {
    answer(desk, move |desk| {
        let (number, cells) = desk.review().correct(&desk.reviewer, correction)?;
        Ok(Json(json!({ "number": number, "cells": cells })))
    })
    .await
}

async fn thumbnail(desk: Shared, Path(id): Path<usize>, Query(overlays): Query<Overlays>) -> Response {
    answer(desk, move |desk| desk.review().thumbnail(id, overlays).map(image)).await
}

/// A picture does not change while its token lasts.
fn image(picture: Picture) -> Response {
    (
        [(header::CONTENT_TYPE, picture.media_type), (header::CACHE_CONTROL, "private, max-age=3600")],
        picture.bytes,
    )
        .into_response()
}

/// Exports through a connection of its own, so that the review goes on meanwhile.
async fn download(desk: Shared, Path(name): Path<String>) -> Response {
    let Some((name, format)) = DOWNLOADS.into_iter().find(|download| download.0 == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    answer(desk, move |desk| {
        let scratch = tempfile::tempdir().writing(&std::env::temp_dir())?;
        let path = scratch.path().join(name);
        leukos::export_run(&desk.folder, Some(format), &path, &())?;
        let file = tokio::fs::File::from_std(std::fs::File::open(&path).reading(&path)?);
        let headers = [
            (header::CONTENT_TYPE, "application/octet-stream".into()),
            (header::CONTENT_DISPOSITION, format!("attachment; filename={name}")),
        ];
        Ok((headers, Body::from_stream(tokio_util::io::ReaderStream::with_capacity(file, 1 << 16))))
    })
    .await
}
