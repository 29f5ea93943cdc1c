from respool.cli import main

main()
