! The Fortran module, on scaled.onnx, which from_c.c describes, and on picked.onnx, which gives
! y = x[i] * factor where flag holds and 0 elsewhere, for an x of rank 5.
program from_fortran
  use, intrinsic :: iso_c_binding
  use quern
  implicit none

  type(quern_model) :: model, gradient
  character(len=200) :: message
  integer :: status

  !$omp parallel num_threads(2)
  !$omp single
  call model%load("none.onnx", status=status, message=message)  ! which starts Kokkos
  !$omp end single
  !$omp end parallel
  call check(status == quern_unreadable .and. index(message, "none.onnx") > 0, "a missing file")
  call model%load("scaled.onnx", type=quern_double)
  call model%differentiate(gradient, ["y"], ["x"], prefix="d")
  call test_ports()
  call test_sections()
  call test_mistakes()
  call test_threads()
  call test_components()
  call model%load("picked.onnx")
  call test_types_and_ranks()
  call gradient%free()
  call model%free()
  !$omp parallel num_threads(2)
  !$omp single
  if (command_argument_count() > 0) call model%load("none.onnx")
  !$omp end single
  !$omp end parallel

contains

  subroutine check(holds, subject)
    logical, intent(in) :: holds
    character(len=*), intent(in) :: subject

    if (.not. holds) error stop "wrong: "//subject
  end subroutine

  function scaled(x) result(y)
    real(c_double), intent(in) :: x(:, :)
    real(c_double) :: y(size(x, 1), 3)

    y = x**2*spread([1, 2, 3], 1, size(x, 1))
  end function

  subroutine test_ports()
    type(quern_port), allocatable :: ports(:)
    integer(c_int64_t), allocatable :: extents(:)
    real(c_double), target :: x(5, 3)

    call gradient%list_inputs(ports)
    call check(size(ports) == 2 .and. ports(2)%name == "dy", "the inputs")
    call gradient%list_outputs(ports)
    call check(ports(2)%name == "dx" .and. ports(2)%type == quern_double, "the outputs")
    call check(all(ports(2)%extents == [-1, 3]), "the declared extents")
    call model%extents_of("y", [quern_tensor("x", x)], extents)
    call check(all(extents == [5, 3]), "the extents of a run")
  end subroutine

  subroutine test_sections()
    real(c_double), target :: x(-3:40, 0:8), y(3, 50), dense(44, 3)
    real(c_double), allocatable, target :: none(:, :)

    call random_number(x)
    y = -1
    call model%run([quern_tensor("x", x(39:0:-2, ::3))], &
                   [quern_tensor("y", y(:, 11:30), reversed=.true.)])
    call check(all(abs(transpose(y(:, 11:30)) - scaled(x(39:0:-2, ::3))) < 1d-14), "a section")
    call check(all(y(:, :10) < 0) .and. all(y(:, 31:) < 0), "what lies around a section")
    call model%run([quern_tensor("x", c_loc(x), quern_double, [44, 3])], [quern_tensor("y", dense)])
    call check(all(abs(dense - scaled(x(:, 0:2))) < 1d-14), "an address")
    allocate (none(0, 3))
    call model%run([quern_tensor("x", x(1:0, :2))], [quern_tensor("y", none)])
  end subroutine

  subroutine test_mistakes()
    real(c_double), target :: x(4, 3), y(4, 3)
    real(c_float), target :: floats(4, 3)
    real(c_double), pointer :: missing(:, :) => null()

    y = -1
    call model%run([quern_tensor("x", floats)], [quern_tensor("y", y)], status=status, message=message)
    call check(status == quern_invalid .and. index(message, "must hold double") > 0, message)
    call model%run([quern_tensor("x", x(:, :2))], [quern_tensor("y", y)], status=status, message=message)
    call check(status == quern_invalid .and. index(message, "[4, 2]") > 0, message)
    call model%run([quern_tensor("x", missing)], [quern_tensor("y", y)], status=status, message=message)
    call check(status == quern_invalid .and. message == 'quern: "x" is not allocated', message)
    call check(all(y < 0), "an output after a mistake")
  end subroutine

  subroutine test_threads()
    real(c_double), target :: x(900, 3, 40), ones(900, 3), slopes(900, 3, 40)
    integer :: chunk

    call random_number(x)
    ones = 1
    !$omp parallel do num_threads(3)
    do chunk = 1, 40
      call gradient%run([quern_tensor("x", x(:, :, chunk)), quern_tensor("dy", ones)], &
                        [quern_tensor("dx", slopes(:, :, chunk))])
    end do
    call check(all(abs(slopes - 2*x*spread(scaled(ones), 3, 40)) < 1d-14), "a parallel loop")
  end subroutine

  subroutine test_components()
    type :: atom
      real(c_double) :: position(3), mass
    end type
    type(atom), target :: atoms(2, 3)
    real(c_double), target :: y(2, 3), x(2, 3)
    real(c_double), pointer :: masses(:, :)

    call random_number(x)
    atoms%mass = x
    atoms%position(2) = 0
    masses => atoms%mass
    call model%run([quern_tensor("x", atoms%mass)], [quern_tensor("y", atoms%position(2))])
    call check(all(abs(atoms%position(2) - scaled(x)) < 1d-14), "components of structures")
    call model%run([quern_tensor("x", masses)], &
                   [quern_tensor("y", c_loc(y), type=quern_double, extents=shape(y, c_int64_t))])
    call check(all(abs(y - scaled(x)) < 1d-14), "a pointer to a component")
  end subroutine

  subroutine test_types_and_ranks()
    real(c_float), target :: x(4, 2, 3, 4, 5), y(2, 2, 3, 2, 5), factor
    integer(c_int64_t), target :: indices(2)
    logical(c_bool), target :: flags(5)
    integer :: last

    call random_number(x)
    factor = 2
    indices = [3, 0]
    flags = [.true., .false., .true., .true., .false.]
    call model%run([quern_tensor("x", x(:, :, :, 2::2, :)), quern_tensor("i", indices), &
                    quern_tensor("factor", factor), quern_tensor("flag", flags)], [quern_tensor("y", y)])
    do last = 1, 5
      call check(all(abs(y(:, :, :, :, last) - merge(2, 0, flags(last))*x([4, 1], :, :, 2::2, last)) &
                     < 1e-6), "five dimensions")
    end do
  end subroutine

end program
