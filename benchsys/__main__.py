from benchsys.cli.main import main

main()
