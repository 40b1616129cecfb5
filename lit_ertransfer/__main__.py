from lit_ertransfer.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
