from smoteopt_ray.cli import main

main()
