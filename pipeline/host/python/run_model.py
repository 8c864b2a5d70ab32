"""Runs the model on a picture, a video, a camera or input0.bin, and prints what it finds."""

import sys

import libraries


def main() -> None:
    try:
        libraries.require_opencv()
        # These import OpenCV and NumPy, so they come after the call that explains why those may not load.
        import options
        import running

        has_passed = running.run(options.parse())
    except (OSError, ValueError) as error:
        sys.exit(str(error))
    if not has_passed:
        sys.exit(1)


if __name__ == "__main__":
    main()
