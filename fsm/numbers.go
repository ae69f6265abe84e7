package fsm

// Numbers lists the number of every command, with which its encoding begins.
func Numbers() (numbers []byte) {
	for number, handler := range handlers {
		if handler != nil {
			numbers = append(numbers, byte(number))
		}
	}
	return numbers
}
