from emulab.cli.main import main

main()
