from ptmpi.cli.main import main

raise SystemExit(main())
