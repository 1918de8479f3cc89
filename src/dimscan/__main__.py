from dimscan.cli.app import main

main()
