package command

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// The annotations on flags.
const (
	// TypedOnlyAnnotation marks a flag that reads no variable.
	TypedOnlyAnnotation = "typed-only"
	// variableAnnotation marks a flag whose value came from its variable.
	variableAnnotation = "variable"
	// exclusiveAnnotation is where cobra keeps the groups of MarkFlagsMutuallyExclusive.
	exclusiveAnnotation = "cobra_annotation_mutually_exclusive"
)

// ReadEnvironment sets each flag that was not typed from its LOGD_ variable.
func ReadEnvironment(flags *pflag.FlagSet) error {
	var problems []error
	flags.VisitAll(func(f *pflag.Flag) {
		name := "LOGD_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		if text := os.Getenv(name); text != "" && readsVariable(flags, f) {
			_ = flags.SetAnnotation(f.Name, variableAnnotation, []string{name}) // The flag exists.
			if err := flags.Set(f.Name, text); err != nil {
				problems = append(problems, fmt.Errorf("%s: %w", name, err))
			}
		}
	})
	return errors.Join(problems...)
}

// readsVariable is false if f was typed, must be typed, or excludes a flag that was typed.
func readsVariable(flags *pflag.FlagSet, f *pflag.Flag) bool {
	for name := range strings.FieldsSeq(strings.Join(f.Annotations[exclusiveAnnotation], " ")) {
		if other := flags.Lookup(name); other.Changed && other.Annotations[variableAnnotation] == nil {
			return false
		}
	}
	return !f.Changed && f.Name != "help" && f.Annotations[TypedOnlyAnnotation] == nil
}

// FromVariable reports whether [ReadEnvironment] set a flag.
func FromVariable(cmd *cobra.Command, flag string) bool {
	return cmd.Flags().Lookup(flag).Annotations[variableAnnotation] != nil
}

// TypedOnly keeps flags from reading their variables, and says so in their help. Use it
// for flags that confirm or direct a destructive change, so that a variable left over
// in a shell cannot delete anything.
func TypedOnly(cmd *cobra.Command, flags ...string) {
	for _, name := range flags {
		if err := cmd.Flags().SetAnnotation(name, TypedOnlyAnnotation, []string{"true"}); err != nil {
			panic(err)
		}
		cmd.Flag(name).Usage += " (no variable)"
	}
}
