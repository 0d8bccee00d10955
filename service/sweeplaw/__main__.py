from sweeplaw.cli.main import main

main()
