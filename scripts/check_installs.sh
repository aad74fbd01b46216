#!/usr/bin/env bash
# Installs the last commit in each documented way, outside the checkout. Each must run the demo and classify a picture.
# usage: scripts/check_installs.sh PICTURE_OF_A_CELL [WAY...]
set -euo pipefail
picture=$(realpath "$1")
shift
repository=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
git clone --quiet "$repository" source
# All ways share their dependencies' build. PROFILE=dev is quicker.
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$work/target}" MATURIN_PEP517_ARGS="--profile ${PROFILE:=release}"
python3 -m venv tools
tools/bin/pip install --quiet maturin

with_cargo() {
    cargo install --quiet --profile "$PROFILE" --root "$way" "$@"
}

with_pip() {
    python3 -m venv "$way"
    "$way/bin/pip" install --quiet --no-compile "$1"
    "$way/bin/python" -c 'import leukos, sys; print(leukos.classify(sys.argv[1])["class"].item())' "$picture"
}

[ $# -gt 0 ] || set -- cargo-git crates wheel sdist pip-git
for way in "$@"; do
    case $way in
        cargo-git) with_cargo --locked --git "file://$repository" ;;
        crates)
            (cd source && cargo package --quiet --no-verify --workspace --exclude leukos-python --exclude leukos-harness)
            mkdir packaged
            patches=()
            for crate in leukos-cli leukos leukos-io leukos-nn leukos-som; do
                mkdir "packaged/$crate"
                tar -xzf "$CARGO_TARGET_DIR/package/$crate"-[0-9]*.crate -C "packaged/$crate" --strip-components 1
                [ $crate = leukos-cli ] || patches+=(--config "patch.crates-io.$crate.path='$work/packaged/$crate'")
            done
            with_cargo --locked --path packaged/leukos-cli "${patches[@]}"
            ;;
        wheel) (cd source && ../tools/bin/maturin build --quiet --profile "$PROFILE" --out ../dist) && with_pip dist/*.whl ;;
        sdist) (cd source && ../tools/bin/maturin sdist --out ../dist) && with_pip dist/*.tar.gz ;;
        pip-git) with_pip "git+file://$repository" ;;
    esac
    "$way/bin/leukos" demo --quiet -o "$way-demo"
    "$way/bin/leukos" classify "$picture" | tail -1
    echo "$way works"
done
