package bucket

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/minio/minio-go/v7/pkg/credentials"
)

// findCredentials chooses one source, and never falls back on another. A cloud's metadata
// service is asked only if the operator names it.
func findCredentials(getenv func(string) string) (*credentials.Credentials, error) {
	id, secret := getenv("AWS_ACCESS_KEY_ID"), getenv("AWS_SECRET_ACCESS_KEY")
	switch source := getenv("LOGD_ARCHIVE_CREDENTIALS"); {
	case source == "instance-role":
		return credentials.NewIAM(""), nil
	case source != "":
		return nil, errors.New("LOGD_ARCHIVE_CREDENTIALS must be instance-role, or unset")
	case id != "" && secret != "":
		return credentials.NewStaticV4(id, secret, getenv("AWS_SESSION_TOKEN")), nil
	case id != "" || secret != "":
		return nil, errors.New("set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither")
	}
	file := &credentialsFile{credentials.FileAWSCredentials{
		Filename: cmp.Or(getenv("AWS_SHARED_CREDENTIALS_FILE"), filepath.Join(cmp.Or(getenv("HOME"), "/"), ".aws", "credentials")),
		Profile:  cmp.Or(getenv("AWS_PROFILE"), "default"),
	}}
	if _, err := file.Retrieve(); err != nil {
		return nil, fmt.Errorf("the archive has no credentials: %w; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "+
			"or AWS_SHARED_CREDENTIALS_FILE, or LOGD_ARCHIVE_CREDENTIALS=instance-role", err)
	}
	return credentials.New(file), nil
}

// credentialsFile hides the library's errors, which quote a line that they cannot parse. The
// library reads keys that do not expire for each request, so they can be replaced at any time.
type credentialsFile struct{ credentials.FileAWSCredentials }

func (f *credentialsFile) Retrieve() (credentials.Value, error) {
	return f.RetrieveWithCredContext(nil)
}

func (f *credentialsFile) RetrieveWithCredContext(cc *credentials.CredContext) (credentials.Value, error) {
	v, err := f.FileAWSCredentials.RetrieveWithCredContext(cc)
	if unreadable, ok := errors.AsType[*fs.PathError](err); ok && unreadable.Path == f.Filename {
		return v, unreadable
	}
	if err != nil || v.AccessKeyID == "" {
		return v, fmt.Errorf("%s is malformed, or gives no keys for the profile %q", f.Filename, f.Profile)
	}
	return v, nil
}
