// Functions that end the program, and one that only sounds as if it did.
package must

import (
	"fmt"
	"os"
)

func Die(why string) {
	fmt.Println(why)
	os.Exit(1)
}

func Fatal(why string) { fmt.Println(why) }
