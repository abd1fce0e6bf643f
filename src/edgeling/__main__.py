from edgeling.cli import main

main()
