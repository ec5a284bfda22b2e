from termsift.cli import main

main()
