package command

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const (
	variableAnnotation  = "variable"
	TypedOnlyAnnotation = "typed-only"
	// exclusiveAnnotation is where cobra keeps the groups of MarkFlagsMutuallyExclusive.
	exclusiveAnnotation = "cobra_annotation_mutually_exclusive"
)

// ReadEnvironment sets each flag that was not given from its variable.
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

// readsVariable is false for a flag that was typed, must be, or has a rival that was.
func readsVariable(flags *pflag.FlagSet, f *pflag.Flag) bool {
	for name := range strings.FieldsSeq(strings.Join(f.Annotations[exclusiveAnnotation], " ")) {
		if rival := flags.Lookup(name); rival.Changed && rival.Annotations[variableAnnotation] == nil {
			return false
		}
	}
	return !f.Changed && f.Name != "help" && f.Annotations[TypedOnlyAnnotation] == nil
}

// FromVariable reports whether a flag was set by readEnvironment.
func FromVariable(cmd *cobra.Command, flag string) bool {
	return cmd.Flags().Lookup(flag).Annotations[variableAnnotation] != nil
}

// TypedOnly keeps flags from reading their variables. It is for those that approve or
// aim a destructive change, which a variable left over in a shell must not do.
func TypedOnly(cmd *cobra.Command, flags ...string) {
	for _, name := range flags {
		if err := cmd.Flags().SetAnnotation(name, TypedOnlyAnnotation, []string{"true"}); err != nil {
			panic(err)
		}
	}
}
