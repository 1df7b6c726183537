from turnfold.cli.main import main

main()
