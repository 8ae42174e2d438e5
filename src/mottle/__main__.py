"""``python -m mottle``."""

from mottle.cli import main

if __name__ == "__main__":
    main()
