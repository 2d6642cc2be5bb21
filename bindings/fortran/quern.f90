! Models from ONNX files, and their gradients, for Fortran 2018. Link `quern::fortran`.
!
! A procedure that may fail has the optional arguments `status` and `message`. Without `status`, a
! failure stops the program with its message.
module quern
  use, intrinsic :: iso_c_binding
  use quern_tensors
  implicit none
  private
  public :: quern_tensor, quern_as_stored, quern_double, quern_float, quern_float16, &
            quern_bfloat16, quern_bool, quern_int32, quern_int64

  enum, bind(c)
    enumerator :: quern_ok, quern_invalid, quern_unreadable, quern_failed
  end enum
  public :: quern_ok, quern_invalid, quern_unreadable, quern_failed

  integer, parameter, public :: quern_host = -1

  ! An input or an output. An extent that may change is -1, and `extents` is not allocated if the
  ! rank may.
  type, public :: quern_port
    character(len=:), allocatable :: name
    integer :: type
    integer(c_int64_t), allocatable :: extents(:)
    logical :: decides_extents
  end type

  ! A handle: an assignment makes no second model, so free only one of the two.
  type, public :: quern_model
    type(c_ptr), private :: handle = c_null_ptr
  contains
    procedure :: load, differentiate, list_inputs, list_outputs, extents_of, run, free
  end type

  type, bind(c) :: c_port
    type(c_ptr) :: name
    integer(c_int) :: type, rank
    integer(c_int64_t) :: extents(max_rank)
    integer(c_int) :: decides_extents
  end type

  type, bind(c) :: c_tensor
    type(c_ptr) :: name, data
    integer(c_int) :: type, rank
    type(c_ptr) :: extents, strides
  end type

  abstract interface
    integer(c_int) function c_ports(model, ports) bind(c)
      import
      type(c_ptr), value :: model
      type(c_ptr), intent(out) :: ports
    end function
  end interface
  procedure(c_ports), bind(c) :: quern_model_inputs, quern_model_outputs

  interface
    type(c_ptr) function quern_message() bind(c)
      import
    end function

    integer(c_size_t) function strlen(text) bind(c)
      import
      type(c_ptr), value :: text
    end function

    integer(c_int) function quern_model_load(file, type, device, model) bind(c)
      import
      character(kind=c_char), intent(in) :: file(*)
      integer(c_int), value :: type, device
      type(c_ptr), intent(out) :: model
    end function

    integer(c_int) function quern_model_gradient(model, of_count, of, wrt_count, wrt, prefix, &
                                                 gradient) bind(c)
      import
      type(c_ptr), value :: model
      integer(c_int), value :: of_count, wrt_count
      type(c_ptr), intent(in) :: of(*), wrt(*)
      character(kind=c_char), intent(in) :: prefix(*)
      type(c_ptr), intent(out) :: gradient
    end function

    subroutine quern_model_free(model) bind(c)
      import
      type(c_ptr), value :: model
    end subroutine

    integer(c_int) function quern_model_extents(model, output, count, inputs, rank, extents) bind(c)
      import
      type(c_ptr), value :: model
      character(kind=c_char), intent(in) :: output(*)
      integer(c_int), value :: count
      type(c_tensor), intent(in) :: inputs(*)
      integer(c_int), intent(inout) :: rank
      integer(c_int64_t), intent(inout) :: extents(*)
    end function

    integer(c_int) function quern_model_run(model, input_count, inputs, output_count, outputs, &
                                            stream) bind(c)
      import
      type(c_ptr), value :: model, stream
      integer(c_int), value :: input_count, output_count
      type(c_tensor), intent(in) :: inputs(*), outputs(*)
    end function
  end interface

contains

  ! `type` takes the place of every floating type in the file. `device` is a GPU's number.
  subroutine load(self, file, type, device, status, message)
    class(quern_model), intent(inout) :: self
    character(len=*), intent(in) :: file
    integer, intent(in), optional :: type, device
    integer, intent(out), optional :: status
    character(len=*), intent(inout), optional :: message
    integer(c_int) :: own_type, own_device

    own_type = quern_as_stored
    own_device = quern_host
    if (present(type)) own_type = type
    if (present(device)) own_device = device
    call self%free()
    call report(quern_model_load(trim(file)//c_null_char, own_type, own_device, self%handle), &
                status, message)
  end subroutine

  ! Makes `gradient` another model with the same weights.
  subroutine differentiate(self, gradient, of, wrt, prefix, status, message)
    class(quern_model), intent(in) :: self
    type(quern_model), intent(inout) :: gradient
    character(len=*), intent(in) :: of(:), wrt(:)
    character(len=*), intent(in), optional :: prefix
    integer, intent(out), optional :: status
    character(len=*), intent(inout), optional :: message
    character(len=max(len(of), len(wrt)) + 1, kind=c_char), target :: names(size(of) + size(wrt))
    type(c_ptr) :: addresses(size(names)), made
    character(len=:), allocatable :: own_prefix
    integer(c_int) :: code
    integer :: i

    own_prefix = "grad_"
    if (present(prefix)) own_prefix = trim(prefix)
    names(:size(of)) = of
    names(size(of) + 1:) = wrt
    do i = 1, size(names)
      names(i) = trim(names(i))//c_null_char
      addresses(i) = c_loc(names(i) (1:1))
    end do
    code = quern_model_gradient(self%handle, size(of), addresses, size(wrt), &
                                addresses(size(of) + 1:), own_prefix//c_null_char, made)
    call gradient%free()
    gradient%handle = made
    call report(code, status, message)
  end subroutine

  subroutine list_inputs(self, ports)
    class(quern_model), intent(in) :: self
    type(quern_port), allocatable, intent(out) :: ports(:)

    call list(self, quern_model_inputs, ports)
  end subroutine

  subroutine list_outputs(self, ports)
    class(quern_model), intent(in) :: self
    type(quern_port), allocatable, intent(out) :: ports(:)

    call list(self, quern_model_outputs, ports)
  end subroutine

  ! Those that `output` has in a run on these inputs, in the model's order.
  subroutine extents_of(self, output, inputs, extents, status, message)
    class(quern_model), intent(in) :: self
    character(len=*), intent(in) :: output
    type(quern_tensor), intent(in), target :: inputs(:)
    integer(c_int64_t), allocatable, intent(out) :: extents(:)
    integer, intent(out), optional :: status
    character(len=*), intent(inout), optional :: message
    type(c_tensor) :: given(size(inputs))
    integer(c_int64_t) :: room(max_rank)
    integer(c_int) :: rank

    if (.not. described(inputs, given, status, message)) return
    rank = -1
    call report(quern_model_extents(self%handle, trim(output)//c_null_char, size(given), given, &
                                    rank, room), status, message)
    if (rank >= 0) extents = room(:rank)
  end subroutine

  ! On a GPU it only enqueues, on `stream` or else on the default one.
  subroutine run(self, inputs, outputs, stream, status, message)
    class(quern_model), intent(in) :: self
    type(quern_tensor), intent(in), target :: inputs(:), outputs(:)
    type(c_ptr), intent(in), optional :: stream
    integer, intent(out), optional :: status
    character(len=*), intent(inout), optional :: message
    type(c_tensor) :: given(size(inputs)), wanted(size(outputs))
    type(c_ptr) :: own_stream

    if (.not. described(inputs, given, status, message)) return
    if (.not. described(outputs, wanted, status, message)) return
    own_stream = c_null_ptr
    if (present(stream)) own_stream = stream
    call report(quern_model_run(self%handle, size(given), given, size(wanted), wanted, own_stream), &
                status, message)
  end subroutine

  subroutine free(self)
    class(quern_model), intent(inout) :: self

    call quern_model_free(self%handle)
    self%handle = c_null_ptr
  end subroutine

  subroutine list(model, ports_of, ports)
    type(quern_model), intent(in) :: model
    procedure(c_ports) :: ports_of
    type(quern_port), allocatable, intent(out) :: ports(:)
    type(c_port), pointer :: given(:)
    type(c_ptr) :: first
    integer :: count, i

    count = ports_of(model%handle, first)
    allocate (ports(count))
    if (count > 0) call c_f_pointer(first, given, [count])
    do i = 1, count
      call copy_text(given(i)%name, ports(i)%name)
      ports(i)%type = given(i)%type
      if (given(i)%rank >= 0) ports(i)%extents = given(i)%extents(:given(i)%rank)
      ports(i)%decides_extents = given(i)%decides_extents /= 0
    end do
  end subroutine

  ! Sets `for_c` to refer to the tensors, or reports the first that has a fault.
  logical function described(tensors, for_c, status, message)
    type(quern_tensor), intent(in), target :: tensors(:)
    type(c_tensor), intent(out) :: for_c(:)
    integer, intent(out), optional :: status
    character(len=*), intent(inout), optional :: message
    character(len=longest_name + 1) :: name
    integer :: i

    described = .false.
    do i = 1, size(tensors)
      associate (tensor => tensors(i))
        if (tensor%fault /= 0) then
          name = transfer(tensor%name, name)
          call fail(quern_invalid, 'quern: "'//name(:index(name, c_null_char) - 1)//'" ' &
                    //trim(faults(tensor%fault)), status, message)
          return
        end if
        for_c(i) = c_tensor(c_loc(tensor%name), tensor%data, tensor%type, tensor%rank, &
                            c_loc(tensor%extents), c_loc(tensor%strides))
      end associate
    end do
    described = .true.
  end function

  subroutine report(code, status, message)
    integer(c_int), intent(in) :: code
    integer, intent(out), optional :: status
    character(len=*), intent(inout), optional :: message
    character(len=:), allocatable :: text

    if (present(status)) status = quern_ok
    if (code == quern_ok) return
    call copy_text(quern_message(), text)
    call fail(code, text, status, message)
  end subroutine

  subroutine fail(code, text, status, message)
    integer(c_int), intent(in) :: code
    character(len=*), intent(in) :: text
    integer, intent(out), optional :: status
    character(len=*), intent(inout), optional :: message

    if (.not. present(status)) error stop text
    status = code
    if (present(message)) message = text
  end subroutine

  subroutine copy_text(address, text)
    type(c_ptr), intent(in) :: address
    character(len=:), allocatable, intent(out) :: text
    character(kind=c_char), pointer :: letters(:)

    call c_f_pointer(address, letters, [strlen(address)])
    allocate (character(len=size(letters)) :: text)
    if (size(letters) > 0) text = transfer(letters, text)
  end subroutine

end module
